#include "diagnosis/monitor.hpp"

#include <algorithm>
#include <bit>

#include "base/sums.hpp"

namespace stepwatch::detail {
namespace {

// So many outliers in a row are a new level, for the test of slowdowns to judge.
constexpr std::size_t kLongestBurst = 16;
constexpr double kFarAboveBurst = 4;
constexpr std::size_t kMostTraces = 256;

}  // namespace

double Monitor::usual_seconds() const {
  if (steady_.count > 0) return usual_.seconds();
  return warmup_steps_ >= 2 ? fastest_warmup_ : 0;
}

Attribution Monitor::cause_of(const StepRow& row, const PathList& paths, bool with_aside) const {
  return attribute(MeanStep(slowdowns_.usual(), paths), MeanStep(row, paths),
                   {.with_aside = with_aside});
}

std::optional<Alarm> Monitor::add_step(const StepRow& row, const StepFacts& facts,
                                       const PathList& paths) {
  if (next_index_ == 0) sensors_.begin_at(row.start_ns + (row.total_ns / row.count));
  next_index_ = row.index + row.count;
  last_was_normal_ = false;
  trains_ = trains_ || facts.has_update;
  if (warmup_steps_ >= kWarmupSteps || row.count > 1) {
    accumulate(pauses_.count, row.count);
    pauses_.pause.merge(row.pause);
  }
  stalls_.learn_loop(row, paths);
  skips_rollouts_ = skips_rollouts_ || (facts.has_update && (facts.rollout == 0 || row.count > 1));
  const bool is_stuck = row.count == 1 && longest_rollout_ > 0 &&
                        facts.rollout > stalls_.limit(usual_seconds(), longest_rollout_);
  // One that took far too long raises the limit only by degrees, in case it is the new length.
  if (row.count == 1)
    longest_rollout_ = is_stuck ? 2 * longest_rollout_ : std::max(longest_rollout_, facts.rollout);
  // A rollout that only some steps have would make each of those a spike.
  if (facts.rollout == 0 || !skips_rollouts_ || is_stuck) return judge_step(row, row, facts, paths);
  const StepRow judged = stages_.without_rollouts(row, paths);
  return judge_step(row, judged, facts_of(judged, paths), paths);
}

std::optional<Alarm> Monitor::judge_step(const StepRow& row, const StepRow& judged,
                                         const StepFacts& facts, const PathList& paths) {
  const double usual = usual_seconds();
  // Of a merged row, only the slowest step can be told from the rest.
  const double longest = row.count == 1 ? facts.own_seconds()
                                        : to_seconds(judged.slowest_ns).count() -
                                              (facts.aside * static_cast<double>(row.count));
  const bool has_that_much_work = row.count == 1 && usual_.excess_of(facts) < facts.seconds / 2;
  const double limit = row.excluded ? stalls_.limit_of_slow_step(usual) : stalls_.limit(usual);
  if (usual > 0 && longest > limit && !has_that_much_work) {
    const bool is_new = stalls_.add_long_step(row, longest, usual, cause_of(judged, paths, false));
    if (std::exchange(last_was_stall_, true)) usual_.lengthen();
    return is_new ? std::optional(Alarm{.kind = "stall", .step = row.slowest_index}) : std::nullopt;
  }
  last_was_stall_ = false;
  stalls_.add_usual_step();
  serves_requests_ = serves_requests_ || facts.is_prefill;
  if (facts.is_prefill) return std::nullopt;
  if (!row.excluded && (warmup_steps_ >= kWarmupSteps || row.count > 1)) {
    steady_.merge(row);
    settled_.add(row, facts.has_compiled);
    steady_own_seconds_ += (facts.own_seconds() - facts.rollout) * static_cast<double>(row.count);
    return add_steady_step(judged, facts, paths);
  }
  fastest_warmup_ = warmup_steps_++ == 0 ? facts.seconds : std::min(fastest_warmup_, facts.seconds);
  warmup_seconds_ += std::max(facts.own_seconds() - facts.rollout, 0.0);
  return std::nullopt;
}

std::optional<Alarm> Monitor::add_steady_step(const StepRow& row, const StepFacts& facts,
                                              const PathList& paths) {
  std::optional<Alarm> alarm;
  const bool is_outlier = row.count == 1 && usual_.is_outlier(facts);
  if (!is_outlier && !outliers_.empty()) alarm = file_spikes(paths);
  if (input_.judge(facts, slowdowns_)) alarm = {.kind = "slowdown", .step = input_.latest_onset()};
  if (slowdowns_.judge(facts)) alarm = {.kind = "slowdown", .step = slowdowns_.latest()->onset};
  if (!is_outlier) {
    include(row, facts);
    last_was_normal_ = slowdowns_.is_normal() && facts.aside == 0;
    return alarm;
  }
  outliers_.emplace_back(row, facts);
  if (outliers_.size() < kLongestBurst) return alarm;
  // They are a new level, but for any that is far above that too.
  const double most = kFarAboveBurst * facts.seconds;
  auto level = outliers_;
  std::erase_if(outliers_, [most](const auto& outlier) { return outlier.second.seconds <= most; });
  std::erase_if(level, [most](const auto& outlier) { return outlier.second.seconds > most; });
  file_spikes(paths);
  usual_.start_over();
  for (const auto& [slow_row, slow_facts] : level) include(slow_row, slow_facts);
  return alarm;
}

void Monitor::include(const StepRow& row, const StepFacts& facts) {
  usual_.add(facts);
  slowdowns_.include(row, facts);
  input_.include(row, facts);
}

std::optional<Alarm> Monitor::file_spikes(const PathList& paths) {
  std::optional<Alarm> alarm;
  for (const auto& [row, facts] : outliers_) {
    const std::uint64_t count = spikes_.add(facts, usual_, cause_of(row, paths, true));
    if (!alarm) alarm = {.kind = "spike", .step = row.index, .is_news = false};
    alarm->is_news = alarm->is_news || std::has_single_bit(count);
  }
  outliers_.clear();
  return alarm;
}

std::optional<Alarm> Monitor::add_status(const Status& status, const PathList& paths) {
  // A server with no request is idle.
  if (serves_requests_ && status.open.empty()) return std::nullopt;
  const StallDetector::Expected expected{.step = next_index_,
                                         .usual_seconds = usual_seconds(),
                                         .first_seconds = warmup_seconds_,
                                         .rollout_seconds = longest_rollout_,
                                         .trains = trains_};
  if (!stalls_.add_status(status, expected, paths)) return std::nullopt;
  return Alarm{.kind = "stall", .step = next_index_};
}

void Monitor::add_reading(const SensorReading& reading) {
  sensors_.add(reading);
  stalls_.add_reading(reading.now_ns);
  slowdowns_.cite(sensors_, reading.now_ns);
  input_.cite(sensors_, reading.now_ns);
}

void Monitor::add_trace(std::uint64_t step) {
  traced_.push_back(step);
  if (traced_.size() > kMostTraces) traced_.pop_front();
}

Incidents Monitor::incidents(const PathList& paths) const {
  Incidents all{.warmup_steps = warmup_steps_,
                .warmup_seconds = warmup_seconds_,
                .slow_seconds = slowdowns_.lost_seconds() + spikes_.lost_seconds(),
                .stalled_seconds = stalls_.lost_seconds(),
                .ended_stalls = stalls_.ended_count(),
                .slowdowns = slowdowns_.slowdowns(),
                .spikes = spikes_.groups(),
                .stalls = stalls_.stalls()};
  input_.add_to(all, paths);
  return all;
}

bool Monitor::has_trace(std::uint64_t first, std::uint64_t last) const {
  return std::ranges::any_of(traced_,
                             [=](std::uint64_t step) { return step >= first && step <= last; });
}

double Monitor::warmup_excess_seconds(const Incidents& incidents) const {
  if (steady_.count == 0) return 0;
  const double usual = steady_own_seconds_ / static_cast<double>(steady_.count);
  return std::max(incidents.warmup_seconds - (usual * static_cast<double>(incidents.warmup_steps)),
                  0.0);
}

}  // namespace stepwatch::detail
