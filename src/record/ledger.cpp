#include "record/ledger.hpp"

#include <algorithm>
#include <utility>

#include "record/drops.hpp"
#include "record/merge.hpp"
#include "record/request_figures.hpp"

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

void settle(std::map<SectionKey, Tally>& sections, const Settlement& settlement) {
  auto entry = sections.lower_bound({.lane = settlement.from, .path = kRootPath});
  while (entry != sections.end() && entry->first.lane == settlement.from) {
    sections[{.lane = settlement.into, .path = entry->first.path}].merge(entry->second);
    entry = sections.erase(entry);
  }
}

void add_request_figure(RequestStats& requests, const std::string& name, const Tally& tally) {
  for (const RequestField& field : kRequestFields) {
    if (name == field.name) (requests.*field.member).merge(tally);
  }
}

void add_device_time(Snapshot& snapshot, const Ledger& ledger, const PathList& paths,
                     Seconds elapsed) {
  const DeviceTotals& device = ledger.device;
  for (const auto& [path, tally] : device.sections) {
    DeviceStats& stats = snapshot.sections[names_of(paths, path)].device;
    stats.merge(tally);
    const int layer = layer_of(paths, path);
    if (layer != kNoLayer) stats.per_layer[layer].merge(tally);
  }
  const bool by_steps = ledger.steps.durations.count > 0;
  for (const auto& [label, ns] : by_steps ? device.in_steps.timed_ns : device.timed_ns) {
    StreamStats& stream = snapshot.streams[label];
    stream.timed += to_seconds(ns);
    stream.wall += by_steps ? to_seconds(ledger.steps.wall_ns) : elapsed;
  }
  accumulate(snapshot.device_pending, device.pending.value_or(0));
}

}  // namespace

void Ledger::merge(const Ledger& later, const std::vector<Settlement>& settlements) {
  for (const auto& [key, tally] : later.sections) sections[key].merge(tally);
  for (const Settlement& settlement : settlements) settle(sections, settlement);
  merge_counters(counters, later.counters);
  for (const auto& [name, value] : later.gauges) gauges[name] = value;
  steps.merge(later.steps);
  pace.merge(later.pace);
  for (const auto& [path, totals] : later.metered) metered[path].merge(totals);
  device.merge(later.device);
  detail::merge(dropped, later.dropped);
  profile.merge(later.profile);
  accumulate(own_cost_ns, later.own_cost_ns);
  accumulate(step_excess_ns, later.step_excess_ns);
}

bool Ledger::empty() const {
  const auto none_dropped = [this](const DroppedField& field) {
    return dropped.*field.member == 0;
  };
  return sections.empty() && counters.empty() && gauges.empty() && steps.durations.count == 0 &&
         steps.outside.empty() && metered.empty() && device.empty() && profile.empty() &&
         step_excess_ns == 0 && std::ranges::all_of(kDroppedFields, none_dropped);
}

void Delta::merge(Delta later) {
  if (ledger.empty() && settlements.empty() && observed.empty()) {
    *this = std::move(later);
    return;
  }
  ledger.merge(later.ledger, later.settlements);
  settlements.insert(settlements.end(), later.settlements.begin(), later.settlements.end());
  rows.merge(std::move(later.rows));
  ledger.dropped.unsaved_observations += observed.merge(std::move(later.observed));
}

void add_to_snapshot(Snapshot& snapshot, const Ledger& ledger, const PathList& paths,
                     Seconds elapsed, bool helper) {
  for (const auto& [key, tally] : ledger.sections) {
    if (const PathEntry& entry = paths.at(key.path); entry.kind == PathKind::request) {
      add_request_figure(snapshot.requests, entry.name, tally);
      continue;
    }
    SectionStats& stats = snapshot.sections[names_of(paths, key.path)];
    stats.merge(tally);
    Timing& own = key.lane == kSteppingLane ? stats.stepping_thread : stats.other_threads;
    (helper ? stats.other_processes : own).merge(tally);
    const int layer = layer_of(paths, key.path);
    if (layer != kNoLayer) stats.per_layer[layer].merge(tally);
  }
  add_device_time(snapshot, ledger, paths, elapsed);
  merge_counters(snapshot.counters, ledger.counters);
  snapshot.gauges.insert(ledger.gauges.begin(), ledger.gauges.end());  // the first process wins
  merge(snapshot.dropped, ledger.dropped);
  if (ledger.own_cost_ns > 0)
    snapshot.own_cost = snapshot.own_cost.value_or(Seconds{}) + to_seconds(ledger.own_cost_ns);
  add_to_steps(snapshot.steps, ledger, paths);
}

void add_to_steps(StepStats& steps, const Ledger& ledger, const PathList& paths) {
  steps.merge(ledger.steps.durations);
  steps.exclude(ledger.steps.excluded);
  add_gaps(steps.gaps, ledger.steps.sum.gaps, paths);
  add_gaps(steps.gaps_outside, ledger.steps.outside.gaps, paths);
  merge(steps.work, ledger.steps.sum.work);
  add_split(steps.split, ledger.steps.sum.split, ledger.device.in_steps.shares, paths);
  steps.unattributed += to_seconds(ledger.steps.sum.unattributed_ns);
  steps.overlap += to_seconds(ledger.steps.sum.overlap_ns);
  steps.excess += to_seconds(ledger.step_excess_ns);
}

}  // namespace stepwatch::detail
