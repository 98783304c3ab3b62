#include "diagnosis/detect/spikes.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/lists.hpp"

namespace stepwatch::detail {
namespace {

constexpr double kStepsToKnow = 6;
constexpr double kMemorySteps = 16;
constexpr double kLeastShare = 0.5;     // of a usual step
constexpr double kLeastDeviations = 8;  // over 6 standard ones
constexpr double kLeastSeconds = 1e-3;  // under that, every interrupt would be one
constexpr std::size_t kMostGroups = 32;
constexpr std::size_t kKeptSpikes = 32;

}  // namespace

double UsualStep::excess_of(const StepFacts& facts) const {
  const bool comparable = facts.work.measure != Measure::none && work_ > 0;
  return facts.seconds - (seconds_ * (comparable ? std::max(facts.work.amount / work_, 1.0) : 1));
}

bool UsualStep::is_outlier(const StepFacts& facts) const {
  return steps_ >= kStepsToKnow &&
         excess_of(facts) >
             std::max({kLeastShare * seconds_, kLeastDeviations * deviation_, kLeastSeconds});
}

void UsualStep::add(const StepFacts& facts) {
  // Before outliers can be told, one must not hide the next for long.
  if (steps_ < kStepsToKnow && facts.seconds < seconds_ / 2) steps_ = 0;
  if (steps_ > 0 && steps_ < kStepsToKnow && facts.seconds > 2 * seconds_) {
    seconds_ *= 1.25;
    return;
  }
  steps_ = std::min(steps_ + 1, kMemorySteps);
  const double weight = 1 / steps_;
  deviation_ += ((steps_ > 1 ? std::abs(facts.seconds - seconds_) : 0) - deviation_) * weight;
  seconds_ += (facts.seconds - seconds_) * weight;
  if (facts.work.measure != Measure::none) work_ += (facts.work.amount - work_) * weight;
}

std::optional<std::uint64_t> period_of(const SpikeGroup& group) {
  const std::deque<std::uint64_t>& latest = group.latest;
  std::vector<std::uint64_t> gaps;
  for (std::size_t at = 1; at < latest.size(); ++at) {
    // The steps of one burst are one spike.
    if (latest[at] > latest[at - 1] + 1) gaps.push_back(latest[at] - latest[at - 1]);
  }
  if (gaps.size() < 2) return std::nullopt;
  const std::uint64_t middle = upper_median(gaps);
  const auto near_it = std::ranges::count_if(gaps, [middle](std::uint64_t gap) {
    return std::max(gap, middle) - std::min(gap, middle) <= (middle + 10) / 20;
  });
  const bool regular = 10 * static_cast<std::size_t>(near_it) >= 7 * gaps.size();
  return regular ? std::optional(middle) : std::nullopt;
}

std::uint64_t SpikeGroups::add(const StepFacts& facts, const UsualStep& usual,
                               const Attribution& cause) {
  // No name can be empty, so that key is free for those with no one cause.
  Path key{""};
  if (cause.singled_out) {
    const SectionRise& first = cause.changes.front();
    const bool is_stage = !first.section.empty() && stage_of(first.section) != Stage::other;
    key = is_stage ? Path{first.section.back()} : first.section;
  }
  const bool has_room = groups_.size() < kMostGroups || groups_.contains(key);
  SpikeGroup& group = groups_[has_room ? key : Path{""}];
  if (group.count++ == 0) group.first = facts.index;
  group.lost_seconds += usual.excess_of(facts);
  group.latest.push_back(facts.index);
  if (group.latest.size() > kKeptSpikes) group.latest.pop_front();
  if (facts.seconds > group.worst_seconds) {
    group.singled_out = cause.singled_out && has_room;
    group.cause = group.singled_out ? cause.changes.front() : SectionRise();
    group.worst = facts.index;
    group.worst_seconds = facts.seconds;
    group.usual_seconds = usual.seconds();
  }
  return group.count;
}

double SpikeGroups::lost_seconds() const {
  double lost = 0;
  for (const auto& [key, group] : groups_)
    lost += is_side_task(group.cause.stage) ? 0 : group.lost_seconds;
  return lost;
}

}  // namespace stepwatch::detail
