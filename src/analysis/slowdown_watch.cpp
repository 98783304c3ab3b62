#include "analysis/slowdown_watch.hpp"

#include <algorithm>

namespace stepwatch::detail {
namespace {

constexpr std::uint64_t kBlockSteps = 64;
constexpr std::size_t kMostEpisodes = 32;
constexpr int kMostNesting = 3;
constexpr double kLeastFurtherRatio = 1.15;

}  // namespace

double Episode::lost_seconds() const { return own_seconds * std::max(1 - (1 / shift.ratio), 0.0); }

// A few steps of another measure are passed over. If it stays, the test starts over.
bool SlowdownWatch::has_its_measure(const StepFacts& facts) {
  if (facts.work.measure == measure_.value_or(facts.work.measure)) {
    steps_of_other_measure_ = 0;
  } else if (++steps_of_other_measure_ < kBlockSteps / 8) {
    return false;
  } else {
    if (is_slower_still()) further_->episodes_.back().shift.end = facts.index;
    if (test_.is_slow()) episodes_.back().shift.end = facts.index;
    end_further();
    test_ = {};
    first_blocks_ = last_block_ = block_ = {};
  }
  measure_ = facts.work.measure;
  return true;
}

bool SlowdownWatch::judge(const StepFacts& facts) {
  if (facts.own_seconds() <= 0 || !has_its_measure(facts)) return false;
  if (test_.is_slow() && depth_ < kMostNesting) {
    const bool began = judge_further(facts);
    if (is_slower_still()) return began;
  }
  const ShiftTest::Change change = test_.add(facts.index, facts.own_seconds(), facts.work.amount);
  if (change == ShiftTest::Change::began) begin_episode();
  if (change == ShiftTest::Change::relearned) first_blocks_ = last_block_ = block_ = {};
  if (test_.is_slow() || change == ShiftTest::Change::ended)
    episodes_.back().shift = test_.latest().value_or(Shift());
  if (change == ShiftTest::Change::ended) end_further();
  if (test_.is_settled()) settle();
  return change == ShiftTest::Change::began;
}

bool SlowdownWatch::judge_further(const StepFacts& facts) {
  if (!further_) {
    further_ = std::make_unique<SlowdownWatch>();
    further_->depth_ = depth_ + 1;
  }
  if (!further_->judge(facts)) return false;
  // A creep that goes on, or a level that wanders, is still the same episode.
  const Shift& shift = *further_->latest();
  const bool is_its_own = &shift == &further_->episodes_.back().shift;
  if (!is_its_own || (!shift.creeping && shift.ratio >= kLeastFurtherRatio)) return true;
  further_->episodes_.pop_back();
  end_further();
  return false;
}

void SlowdownWatch::end_further() {
  if (!further_) return;
  forgotten_loss_ += further_->forgotten_loss_;
  for (Episode& episode : further_->episodes()) {
    make_room();
    episodes_.insert(episodes_.end() - 1, std::move(episode));
  }
  further_.reset();
}

void SlowdownWatch::include(const StepRow& row, const StepFacts& facts) {
  const double seconds = facts.own_seconds() * static_cast<double>(row.count);
  if (further_) further_->include(row, facts);
  if (is_slower_still()) {
    episodes_.back().own_seconds += seconds / further_->episodes_.back().shift.ratio;
    return;
  }
  unsettled_.merge(row);
  unsettled_seconds_ += seconds;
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

// The last may still be going on.
void SlowdownWatch::make_room() {
  if (episodes_.size() < kMostEpisodes) return;
  const auto least =
      std::ranges::min_element(episodes_.begin(), episodes_.end() - 1, {}, &Episode::lost_seconds);
  forgotten_loss_ += least->lost_seconds();
  episodes_.erase(least);
}

void SlowdownWatch::begin_episode() {
  make_room();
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
  if (further_) further_->cite(sensors, now_ns);
  for (Episode& episode : episodes_) {
    const std::uint64_t until_ns = std::min(episode.onset_ns + SensorLog::kWindowNs,
                                            episode.shift.end ? episode.end_ns() : now_ns);
    if (!episode.moved && now_ns > until_ns)
      episode.moved = sensors.moved(episode.onset_ns, until_ns);
  }
}

std::vector<Episode> SlowdownWatch::episodes() const {
  std::vector<Episode> all = further_ ? further_->episodes() : std::vector<Episode>();
  all.insert(all.begin(), episodes_.begin(), episodes_.end());
  return all;
}

const Shift* SlowdownWatch::latest() const {
  if (is_slower_still()) return further_->latest();
  return episodes_.empty() ? nullptr : &episodes_.back().shift;
}

double SlowdownWatch::lost_seconds() const {
  double lost = forgotten_loss_ + (further_ ? further_->lost_seconds() : 0);
  for (const Episode& episode : episodes_) lost += episode.lost_seconds();
  return lost;
}

const StepRow& SlowdownWatch::usual() const {
  if (is_slower_still()) return further_->usual();
  if (test_.is_slow()) return episodes_.back().during;
  if (block_.count >= kBlockSteps / 8) return block_;
  if (last_block_.count > 0) return last_block_;
  return block_.count > 0 ? block_ : unsettled_;
}

}  // namespace stepwatch::detail
