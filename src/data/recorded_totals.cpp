#include "data/recorded_totals.hpp"

#include <algorithm>
#include <memory>
#include <utility>

#include "data/drops.hpp"
#include "data/figures.hpp"
#include "data/steady_totals.hpp"

namespace stepwatch::detail {
namespace {

void merge_counters(std::map<std::string, CounterValue>& into,
                    const std::map<std::string, CounterValue>& from) {
  for (const auto& [name, value] : from) {
    CounterValue& sum = into[name];
    accumulate(sum.whole, value.whole);
    sum.real += value.real;
  }
}

void apply_move(std::map<SectionKey, DurationStats>& sections, const GroupMove& move) {
  auto entry = sections.lower_bound({.group = move.from, .path = kRootPath});
  while (entry != sections.end() && entry->first.group == move.from) {
    sections[{.group = move.into, .path = entry->first.path}].merge(entry->second);
    entry = sections.erase(entry);
  }
}

void add_request_figure(RequestStats& requests, const std::string& name,
                        const DurationStats& stats) {
  for (const RequestField& field : kRequestFields) {
    if (name == field.key) (requests.*field.member).merge(stats);
  }
}

void add_request_totals(RequestStats& requests, const RequestTotals& more) {
  if (more.empty()) return;
  RequestTotals all = requests.totals ? *requests.totals : RequestTotals();
  all.merge(more);
  requests.totals = std::make_shared<const RequestTotals>(std::move(all));
}

void add_device_time(Snapshot& snapshot, const RecordedTotals& recorded, const PathList& paths,
                     Seconds elapsed) {
  const DeviceTotals& device = recorded.device;
  for (const auto& [path, durations] : device.sections) {
    DeviceStats& stats = snapshot.sections[names_of(paths, path)].device;
    stats.merge(durations);
    const int layer = layer_of(paths, path);
    if (layer != kNoLayer) stats.per_layer[layer].merge(durations);
  }
  const bool by_steps = recorded.steps.durations.count > 0;
  for (const auto& [label, ns] : by_steps ? device.in_steps.timed_ns : device.timed_ns) {
    StreamStats& stream = snapshot.streams[label];
    stream.timed += to_seconds(ns);
    stream.wall += by_steps ? to_seconds(recorded.steps.wall_ns) : elapsed;
  }
  accumulate(snapshot.device_pending, device.pending.value_or(0));
  const auto steady = snapshot.streams.empty() ? std::nullopt : steady_totals(recorded, paths);
  if (!steady) return;
  for (const auto& [label, ns] : steady->device.in_steps.timed_ns) {
    snapshot.streams[label].steady_timed += to_seconds(ns);
    snapshot.streams[label].steady_wall += to_seconds(steady->steps.wall_ns);
  }
}

void add_step_sums(StepStats& steps, const RecordedTotals& recorded, const PathList& paths) {
  steps.merge(recorded.steps.durations);
  steps.exclude(recorded.steps.excluded);
  add_gaps(steps.gaps, recorded.steps.sum.gaps, paths);
  steps.idle += to_seconds(recorded.steps.outside.idle_ns);
  add_gaps(steps.gaps_outside, recorded.steps.outside.gaps, paths);
  merge(steps.work, recorded.steps.sum.work);
  add_split(steps.split, recorded.steps.sum.split, recorded.device.in_steps.shares, paths);
  // A few steps on a timeline say nothing of the device's idle time in all the others.
  const std::uint64_t finished =
      minus_or_zero(recorded.steps.sum.count, recorded.steps.pending.count);
  const Boxed<DeviceTimeline>& timeline = recorded.steps.sum.timeline;
  if (timeline && timeline->steps > finished / 2) {
    add_host_split(steps.split, timeline->host, paths);
    Shares paused = recorded.steps.sum.pause.split;
    std::erase_if(paused,
                  [&](const Share& share) { return paths.at(share.path).kind == PathKind::gap; });
    add_split(steps.paused, paused, {}, paths);
    add_host_split(steps.paused, timeline->host_pause, paths);
    const auto add = [](std::optional<Seconds>& sum, const TimeSplit& time) {
      sum = sum.value_or(Seconds{}) + to_seconds(time.ns);
    };
    add(steps.host, timeline->host);
    add(steps.device_idle, timeline->idle);
    add(steps.device_launching, timeline->launching);
  }
  steps.exclude_from_mean(recorded.steps.pending);
  steps.pending += recorded.steps.pending.count;
  merge(steps.pending_work, recorded.steps.pending_work);
  steps.unattributed += to_seconds(recorded.steps.sum.unattributed_ns);
  steps.overlap += to_seconds(recorded.steps.sum.overlap_ns);
  steps.excess += to_seconds(recorded.step_excess_ns);
}

}  // namespace

void RecordedTotals::merge(const RecordedTotals& later, const std::vector<GroupMove>& group_moves) {
  for (const auto& [key, stats] : later.sections) sections[key].merge(stats);
  for (const GroupMove& move : group_moves) apply_move(sections, move);
  merge_counters(counters, later.counters);
  for (const auto& [name, value] : later.gauges) gauges[name] = value;
  steps.merge(later.steps);
  rate_windows.merge(later.rate_windows);
  for (const auto& [path, totals] : later.metered) metered[path].merge(totals);
  device.merge(later.device);
  detail::merge(dropped, later.dropped);
  profile.merge(later.profile);
  requests.merge(later.requests);
  accumulate(own_cost_ns, later.own_cost_ns);
  accumulate(step_excess_ns, later.step_excess_ns);
}

void RecordedTotals::forget_steps() {
  Shares setup = std::move(steps.outside.setup);
  merge_shares(setup, steps.sum.split);
  merge_shares(setup, steps.sum.pause.split);
  steps = {};
  steps.outside.setup = std::move(setup);
  rate_windows = {};
  device.in_steps = device.in_unsteady_steps = {};
  step_excess_ns = 0;
}

bool RecordedTotals::empty() const {
  const auto none_dropped = [this](const DroppedField& field) {
    return dropped.*field.member == 0;
  };
  return sections.empty() && counters.empty() && gauges.empty() && steps.durations.count == 0 &&
         steps.outside.empty() && metered.empty() && device.empty() && profile.empty() &&
         requests.empty() && step_excess_ns == 0 &&
         std::ranges::all_of(kDroppedFields, none_dropped);
}

void Delta::forget_steps() {
  recorded.forget_steps();
  rows = RowBuffer(kStepBufferBytes);
  observed.traces.clear();
  observed.operator_profiles.clear();
  earlier_steps_were_setup = true;
}

void Delta::merge(Delta later) {
  if (later.earlier_steps_were_setup) forget_steps();
  if (recorded.empty() && group_moves.empty() && observed.empty()) {
    later.earlier_steps_were_setup = earlier_steps_were_setup;
    *this = std::move(later);
    return;
  }
  recorded.merge(later.recorded, later.group_moves);
  group_moves.insert(group_moves.end(), later.group_moves.begin(), later.group_moves.end());
  rows.merge(std::move(later.rows));
  recorded.dropped.unsaved_observations += observed.merge(std::move(later.observed));
}

void add_sections(Snapshot& snapshot, const RecordedTotals& recorded, const PathList& paths,
                  bool helper) {
  for (const auto& [key, durations] : recorded.sections) {
    if (const PathEntry& entry = paths.at(key.path); entry.kind == PathKind::request) {
      add_request_figure(snapshot.requests, entry.name, durations);
      continue;
    }
    SectionStats& stats = snapshot.sections[names_of(paths, key.path)];
    stats.merge(durations);
    Timing& own = key.group == kSteppingThreads ? stats.stepping_thread : stats.other_threads;
    (helper ? stats.other_processes : own).merge(durations);
    const int layer = layer_of(paths, key.path);
    if (layer != kNoLayer) stats.per_layer[layer].merge(durations);
  }
}

void add_to_snapshot(Snapshot& snapshot, const RecordedTotals& recorded, const PathList& paths,
                     Seconds elapsed) {
  add_sections(snapshot, recorded, paths, false);
  add_all_but_sections(snapshot, recorded, paths, elapsed);
}

void add_all_but_sections(Snapshot& snapshot, const RecordedTotals& recorded, const PathList& paths,
                          Seconds elapsed) {
  add_request_totals(snapshot.requests, recorded.requests);
  add_device_time(snapshot, recorded, paths, elapsed);
  merge_counters(snapshot.counters, recorded.counters);
  snapshot.gauges.insert(recorded.gauges.begin(), recorded.gauges.end());  // the first process wins
  merge(snapshot.dropped, recorded.dropped);
  if (recorded.own_cost_ns > 0)
    snapshot.own_cost = snapshot.own_cost.value_or(Seconds{}) + to_seconds(recorded.own_cost_ns);
  add_to_steps(snapshot.steps, recorded, paths);
}

void add_to_steps(StepStats& steps, const RecordedTotals& recorded, const PathList& paths) {
  add_step_sums(steps, recorded, paths);
  const std::optional<RecordedTotals> own = steady_totals(recorded, paths);
  if (!own) return;
  StepStats steady = steps.steady ? *steps.steady : StepStats();
  add_step_sums(steady, *own, paths);
  steps.steady = std::make_shared<const StepStats>(std::move(steady));
}

}  // namespace stepwatch::detail
