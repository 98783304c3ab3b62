#include "analysis/slowdown_watch.hpp"

#include <algorithm>

namespace stepwatch::detail {
namespace {

constexpr std::uint64_t kBlockSteps = 64;
constexpr std::size_t kMostEpisodes = 32;

}  // namespace

double Episode::lost_seconds() const { return own_seconds * std::max(1 - (1 / shift.ratio), 0.0); }

ShiftTest::Change SlowdownWatch::judge(const StepFacts& facts) {
  if (facts.work.measure < measure_ || facts.own_seconds() <= 0) return ShiftTest::Change::none;
  if (facts.work.measure > measure_) {
    measure_ = facts.work.measure;
    if (test_.is_slow()) episodes_.back().shift.end = facts.index;
    test_ = {};
    first_blocks_ = last_block_ = block_ = {};
  }
  const ShiftTest::Change change = test_.add(facts.index, facts.own_seconds(), facts.work.amount);
  if (change == ShiftTest::Change::began) begin_episode();
  if (change == ShiftTest::Change::relearned) first_blocks_ = last_block_ = block_ = {};
  if (test_.is_slow() || change == ShiftTest::Change::ended)
    episodes_.back().shift = test_.latest().value_or(Shift());
  if (test_.is_settled()) settle();
  return change;
}

void SlowdownWatch::settle() {
  (test_.is_slow() ? episodes_.back().during : block_).merge(unsettled_);
  if (test_.is_slow()) episodes_.back().own_seconds += unsettled_seconds_;
  unsettled_.count = 0;
  unsettled_seconds_ = 0;
  if (block_.count < kBlockSteps) return;
  if (test_.is_learning() || first_blocks_.count == 0) first_blocks_.merge(block_);
  std::swap(last_block_, block_);
  block_.count = 0;
}

void SlowdownWatch::begin_episode() {
  if (episodes_.size() == kMostEpisodes) {
    const auto least = std::ranges::min_element(episodes_, {}, &Episode::lost_seconds);
    forgotten_loss_ += least->lost_seconds();
    episodes_.erase(least);
  }
  Episode& episode = episodes_.emplace_back();
  episode.shift = test_.latest().value_or(Shift());
  episode.before = episode.shift.creeping && first_blocks_.count > 0 ? first_blocks_ : last_block_;
  if (episode.before.count == 0 || !episode.shift.creeping) episode.before.merge(block_);

  const double step_ns = static_cast<double>(episode.before.total_ns) /
                         static_cast<double>(std::max<std::uint64_t>(episode.before.count, 1));
  const double steps_later =
      static_cast<double>(episode.shift.onset) - static_cast<double>(unsettled_.index);
  episode.onset_ns = static_cast<std::uint64_t>(
      std::clamp(static_cast<double>(unsettled_.start_ns) + (steps_later * step_ns), 0.0, 0x1p63));
}

void SlowdownWatch::cite(const SensorLog& sensors, std::uint64_t now_ns) {
  for (Episode& episode : episodes_) {
    if (!episode.moved && (episode.shift.end || now_ns > episode.onset_ns + SensorLog::kWindowNs))
      episode.moved =
          sensors.moved(episode.onset_ns, episode.shift.end ? episode.end_ns() : now_ns);
  }
}

double SlowdownWatch::lost_seconds() const {
  double lost = forgotten_loss_;
  for (const Episode& episode : episodes_) lost += episode.lost_seconds();
  return lost;
}

const StepRow& SlowdownWatch::usual() const {
  if (test_.is_slow()) return episodes_.back().during;
  if (block_.count >= kBlockSteps / 8) return block_;
  if (last_block_.count > 0) return last_block_;
  return block_.count > 0 ? block_ : unsettled_;
}

}  // namespace stepwatch::detail
