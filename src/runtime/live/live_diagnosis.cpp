#include "runtime/live/live_diagnosis.hpp"

#include <utility>

#include "base/sums.hpp"
#include "data/operators/operator_sums.hpp"
#include "diagnosis/pitfalls/pitfalls.hpp"
#include "run/goodput.hpp"
#include "runtime/facts.hpp"
#include "system/machine.hpp"

namespace stepwatch::detail {
namespace {

bool names_unknown_path(const StepRow& row, const PathList& paths) {
  bool names_one = false;
  for_each_split(row, [&](const Shares& shares) {
    names_one = names_one || (!shares.empty() && shares.back().path >= paths.size());
  });
  return names_one;
}

}  // namespace

void LiveDiagnosis::try_take_steps(Collector& collector) {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock.owns_lock()) return;
  take_steps(collector);
  save_wanted_trace(collector, false);
}

void LiveDiagnosis::take_steps(Collector& collector) {
  SharedState& shared = *collector.shared();
  const std::uint64_t before = next_index_;
  shared.steps.try_visit(next_index_, [&](const ClosedStep& step) {
    const StepRow& row = step.row;
    next_index_ = row.index + 1;
    if (row.is_pending) return;
    if (names_unknown_path(row, paths_)) shared.catalog.update(paths_);
    traces_.flight_recorder().add_step(step);
    if (schedule_.is_on()) detectors_.expect_profiles();
    const StepFacts facts = detectors_.facts_of(row, paths_);
    note_alarm(detectors_.add_step(row, facts, paths_));
    if (schedule_.is_on()) tell_schedule(shared, row, facts);
  });
  if (next_index_ != before && detectors_.last_was_normal() &&
      shared.is_saved.load(std::memory_order_relaxed))
    traces_.flight_recorder().offer_normal(collector);
}

void LiveDiagnosis::tell_schedule(SharedState& shared, const StepRow& row, const StepFacts& facts) {
  const double beside_s = facts.side_tasks + to_seconds(row.pause.ns).count();
  const ScheduledStep step{
      .index = row.index,
      .seconds = facts.seconds,
      .is_steady = row.is_steady(facts.has_compiled),
      .has_other_work = facts.is_prefill || facts.has_compiled || beside_s > facts.seconds / 2,
      .slow_since = detectors_.slow_since()};
  keep(shared, schedule_.add_step(step, moment_of(shared)));
}

void LiveDiagnosis::keep(SharedState& shared, std::optional<OperatorProfile> profile) {
  if (!profile) return;
  if (shared.is_saved.load())
    shared.observed.post({.readings = {}, .traces = {}, .operator_profiles = {*profile}});
  keep_profile(profiles_, std::move(*profile));
}

void LiveDiagnosis::finish_profiles(SharedState& shared) {
  const std::scoped_lock lock(mutex_);
  keep(shared, schedule_.take_unjudged());
}

void LiveDiagnosis::note_alarm(const std::optional<Alarm>& alarm) {
  if (!alarm) return;
  if (alarm->is_news) expect_news();
  if (alarm->is_worth_a_trace) traces_.want(*alarm);
}

void LiveDiagnosis::save_wanted_trace(Collector& collector, bool wait) {
  if (const auto step = traces_.save_wanted(collector, wait)) detectors_.add_trace(*step);
}

void LiveDiagnosis::check_for_stall(Collector& collector) {
  SharedState& shared = *collector.shared();
  const std::scoped_lock lock(mutex_);
  take_steps(collector);
  Status status{.now_ns = shared.now_ns(), .open = collector.open_spans(), .step = {}};
  status.step = shared.open_step(status.open);
  if (!status.step) return;
  shared.catalog.update(paths_);
  note_alarm(detectors_.add_status(status, paths_));
  save_wanted_trace(collector, true);
}

void LiveDiagnosis::add_reading(const SensorReading& reading) {
  const std::scoped_lock lock(mutex_);
  detectors_.add_reading(reading);
}

void LiveDiagnosis::add_stacks(const Catalog& catalog, const StackSamples& stacks) {
  const std::scoped_lock lock(mutex_);
  catalog.update(paths_);
  detectors_.add_stacks(stacks);
}

void LiveDiagnosis::start_over(Collector& collector) {
  const std::scoped_lock lock(mutex_);
  take_steps(collector);
  detectors_ = {};
  schedule_.start_over();
  profiles_.clear();
  collector.shared()->facts.change([](ProgramFacts& facts) { facts.forget_counts(); });
  traces_.start_over();
}

void LiveDiagnosis::forget_steps(Collector& collector) {
  const std::scoped_lock lock(mutex_);
  collector.forget_steps();
  detectors_ = {};
  schedule_.start_over();
  profiles_.clear();
  traces_.start_over();
  next_index_ = 0;
}

DiagnosedProcess LiveDiagnosis::this_process() const {
  Process process;
  find_rank(process);
  const bool among_ranks = process.rank && process.world_size != 1;
  return {.detectors = &detectors_,
          .incidents = detectors_.incidents(paths_, profiles_),
          .paths = &paths_,
          .rank = process.rank,
          .first_step = 0,
          .name = among_ranks ? "rank " + std::to_string(process.rank.value_or(0)) : "",
          .is_live = true,
          .operator_profiles = profiles_};
}

std::vector<Finding> LiveDiagnosis::findings(Collector& collector, const Snapshot& snapshot) {
  const Snapshot whole = collector.lifetime();  // as the detectors are, which no reset clears
  const std::scoped_lock lock(mutex_);
  take_steps(collector);
  DiagnosedProcess own = this_process();
  own.facts = current_facts(*collector.shared());
  own.collectives = collector.shared()->collectives.latest();
  TimeOutsideSteps outside_steps;
  outside_steps.add(whole, own);
  return diagnose({&own, 1}, snapshot.steps.count() > 0 ? snapshot : whole,
                  split_run_time(whole, {&own, 1}, outside_steps));
}

Incidents LiveDiagnosis::incidents(Collector& collector, bool last) {
  const std::scoped_lock lock(mutex_);
  if (last) {
    take_steps(collector);
    detectors_.finish(paths_);
  }
  return detectors_.incidents(paths_, profiles_);
}

bool LiveDiagnosis::save_trace(Collector& collector, std::string reason) {
  const std::scoped_lock lock(mutex_);
  take_steps(collector);
  return traces_.save_now(collector, std::move(reason));
}

std::optional<std::vector<Diagnosis>> LiveDiagnosis::try_take_news(SharedState& shared) {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock.owns_lock() || !has_news_.exchange(false)) return std::nullopt;
  DiagnosedProcess own = this_process();
  own.collectives = shared.collectives.latest();
  std::vector<Diagnosis> news = diagnose_incidents({&own, 1});
  if (news.empty()) return news;
  own.facts = current_facts(shared);
  explain_by_pitfalls({&own, 1}, news);
  return news;
}

}  // namespace stepwatch::detail
