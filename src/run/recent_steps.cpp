#include "run/recent_steps.hpp"

#include <algorithm>

#include "base/sums.hpp"
#include "data/steps/step_rows.hpp"

namespace stepwatch::detail {
namespace {

constexpr std::size_t kMostKeptReadings = 64;

template <class Amount>
void take_away(std::optional<Amount>& amount, const std::optional<Amount>& earlier) {
  if (amount && earlier) amount = std::max(*amount - *earlier, Amount{});
}

void take_away(StepSums& sums, const StepSums& earlier) {
  sums.count = minus_or_zero(sums.count, earlier.count);
  sums.total -= earlier.total;
  sums.unattributed -= earlier.unattributed;
  sums.beside -= earlier.beside;
  take_away(sums.waiting, earlier.waiting);
  for (const WorkField& field : kWorkFields)
    take_away(sums.work.*field.member, earlier.work.*field.member);
}

void take_away(StepShare& share, const StepShare& earlier) {
  share.time = std::max(share.time - earlier.time, Seconds{});
  share.calls = minus_or_zero(share.calls, earlier.calls);
  take_away(share.device, earlier.device);
  take_away(share.host, earlier.host);
}

template <class Key, class Sum>
void take_away(std::map<Key, Sum>& sums, const std::map<Key, Sum>& earlier) {
  for (auto& [key, sum] : sums) {
    if (const auto found = earlier.find(key); found != earlier.end()) take_away(sum, found->second);
  }
}

}  // namespace

RecentSums RecentSteps::update(const Run& run) {
  const StepStats& steps = run.snapshot.steps.steady_or_all();
  RecentSums now{.all = StepSums::of(steps),
                 .split = steps.split,
                 .ranks = {},
                 .is_steady = run.snapshot.steps.steady != nullptr};
  for (const Rank& rank : run.ranks) {
    const bool is_behind = now.is_steady && !rank.steps.steady;
    now.ranks[rank.rank] = is_behind ? StepSums() : StepSums::of(rank.steps.steady_or_all());
  }
  const std::uint64_t count = now.all.count;
  if (!readings_.empty() &&
      (count < readings_.back().all.count || now.is_steady != readings_.back().is_steady))
    readings_.clear();
  if (readings_.empty() || count > readings_.back().all.count) {
    if (readings_.size() == kMostKeptReadings) readings_.pop_back();
    readings_.push_back(now);
  }
  // In the warm-up there is no window yet.
  const std::uint64_t window = std::max<std::uint64_t>(run.snapshot.throughput.window.steps, 1);
  while (readings_.size() > 2 && count - readings_[1].all.count >= window) readings_.pop_front();
  if (readings_.size() > 1) {
    take_away(now.all, readings_.front().all);
    take_away(now.split, readings_.front().split);
    take_away(now.ranks, readings_.front().ranks);
  }
  add_waits_for_last_rank(now.ranks);
  return now;
}

}  // namespace stepwatch::detail
