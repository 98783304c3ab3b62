// Reads the parts of one process's file that a `Run` does not hold.
#include <algorithm>
#include <memory>
#include <stepwatch/run.hpp>
#include <utility>

#include "base/sums.hpp"
#include "diagnosis/sensor_log.hpp"
#include "format/run_file.hpp"

namespace stepwatch {
namespace {

using detail::RecentCall;
using detail::to_seconds;

void add_steps_of(const Process& process, detail::StepTable& table) {
  std::vector<detail::StepRow> rows;
  const auto keep = [&](const detail::StepRow& row, const auto& /*paths*/) { rows.push_back(row); };
  const detail::PathList paths = detail::read_run_file(process, {.row = keep}).paths;

  // Its paths go after those of the processes before it.
  const auto shift = static_cast<detail::PathId>(table.paths.size());
  for (detail::PathEntry entry : paths) {
    if (entry.parent != detail::kRootPath) entry.parent += shift;
    table.paths.push_back(std::move(entry));
  }
  for (detail::StepRow& row : rows) {
    row.index += process.first_step;
    row.slowest_index += process.first_step;
    for_each_split(row, [shift](detail::Shares& shares) {
      for (detail::Share& share : shares) share.path += shift;
    });
    table.rows.add(std::move(row));
  }
}

Trace named_trace(const detail::RawTrace& raw, const detail::PathList& paths,
                  std::uint64_t first_step) {
  Trace trace{.reason = raw.reason, .step = raw.step, .steps = {}, .events = {}};
  if (trace.step) *trace.step += first_step;
  for (const detail::TracedStep& step : raw.steps) {
    trace.steps.push_back({.index = first_step + step.index,
                           .start = to_seconds(step.start_ns),
                           .duration = to_seconds(step.ns),
                           .normal = step.normal,
                           .partial = step.partial});
    if (!step.device_start_ns) continue;
    trace.steps.back().device_start = to_seconds(*step.device_start_ns);
    trace.steps.back().device_duration = to_seconds(step.device_ns);
  }
  for (const RecentCall& event : raw.calls) {
    const bool on_device = event.kind == RecentCall::Kind::device;
    trace.events.push_back({.path = names_of(paths, event.path),
                            .layer = paths[event.path].layer,
                            .thread = on_device ? 0 : event.thread,
                            .stream = on_device ? raw.streams[event.thread] : "",
                            .start = to_seconds(event.start_ns),
                            .duration = to_seconds(event.ns),
                            .open = event.kind == RecentCall::Kind::open});
  }
  std::ranges::stable_sort(trace.events, {}, [](const TraceEvent& event) {
    return std::pair(event.start, event.path.size());
  });
  return trace;
}

}  // namespace

StepSeries read_steps(const Process& process) {
  auto table = std::make_shared<detail::StepTable>();
  add_steps_of(process, *table);
  return StepSeries(std::move(table));
}

StepSeries read_steps(const Run& run, const Rank& rank) {
  auto table = std::make_shared<detail::StepTable>();
  for (const std::size_t place : rank.attempts) add_steps_of(run.processes.at(place), *table);
  return StepSeries(std::move(table));
}

std::vector<SensorSample> read_sensors(const Process& process, std::size_t most) {
  if (most < 2) throw std::invalid_argument("most must be at least 2");
  detail::ThinnedReadings readings(most + 2);
  detail::read_run_file(process, {.reading = [&](const auto& each) { readings.add(each); }});
  return detail::as_samples(readings.kept());
}

std::vector<Trace> read_traces(const Process& process) {
  std::vector<Trace> traces;
  const auto keep = [&](const detail::RawTrace& raw, const detail::PathList& paths) {
    traces.push_back(named_trace(raw, paths, process.first_step));
  };
  detail::read_run_file(process, {.trace = keep});
  return traces;
}

}  // namespace stepwatch
