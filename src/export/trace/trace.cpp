// A saved run as the Chrome trace that docs/reference/outputs.md describes.
#include <algorithm>
#include <map>
#include <set>
#include <stepwatch/export.hpp>
#include <stepwatch/run.hpp>

#include "base/sums.hpp"
#include "base/text.hpp"
#include "diagnosis/sensor_log.hpp"
#include "export/spelling.hpp"
#include "export/trace/trace_tracks.hpp"
#include "run/ranks.hpp"

namespace stepwatch {
namespace detail {
namespace {

// Of the whole trace, so that a browser can open that of any run.
constexpr std::uint64_t kMostStepSlices = 20'000;
constexpr std::uint64_t kMostSensorSamples = 20'000;
constexpr std::size_t kMostSectionSlices = 300'000;

constexpr std::uint64_t kRunProcessNumber = 1;

// A viewer drops what is before zero, and a recorder can be older than its run.
TraceNs start_of_run(const Run& run) {
  Seconds earliest{};
  for (const Process& process : run.processes) earliest = std::min(earliest, process.clock_zero);
  return -trace_ns(earliest);
}

// Those that matter most come first, because the sections of the last may be left out.
std::vector<TracedProcess> traced_processes(const Run& run, const std::vector<int>& ranks,
                                            const std::vector<Finding>& found) {
  require_ranks(run, ranks);
  const TraceNs start = start_of_run(run);
  std::vector<TracedProcess> chosen;
  std::uint64_t number = kRunProcessNumber;
  for (const Process& process : run.processes) {
    ++number;
    if (!ranks.empty() && std::ranges::find(ranks, process.rank) == ranks.end()) continue;
    chosen.push_back(
        {.process = &process, .number = number, .zero = start + trace_ns(process.clock_zero)});
  }
  std::ranges::stable_sort(chosen, {}, [&](const TracedProcess& traced) {
    const std::optional<int> rank = traced.process->rank;
    const bool is_named = rank && std::ranges::find(found, rank, &Finding::rank) != found.end();
    return std::pair(traced.process->step_count == 0, !is_named);
  });
  return chosen;
}

std::string title_of_process(const Process& process) {
  std::string title = process.rank ? "rank " + std::to_string(*process.rank) : "process";
  if (process.rank && process.step_count == 0) title += " worker";
  if (process.first_step > 0) title += " from step " + std::to_string(process.first_step);
  return title + " (" + process.host + ", pid " + std::to_string(process.pid) + ")";
}

std::set<std::string> sensors_that_are_rates() {
  std::set<std::string> names;
  for (std::size_t place = 0; place < kSensorCount; ++place) {
    const auto sensor = static_cast<Sensor>(place);
    if (counts_up(sensor) && sensor != Sensor::gpu_energy) names.emplace(sensor_name(sensor));
  }
  return names;
}

// What a process that was killed, or is running, had open at its last flush.
Trace open_at_last_flush(const RunFile& file) {
  Trace trace;
  if (!file.status) return trace;
  for (const OpenSpans& open : file.status->open) {
    const std::uint64_t start_ns = minus_or_zero(file.status->now_ns, open.mean_age_ns);
    trace.events.push_back({.path = names_of(file.paths, open.path),
                            .layer = file.paths[open.path].layer,
                            .thread = open.thread,
                            .stream = {},
                            .start = to_seconds(start_ns),
                            .duration = to_seconds(file.status->now_ns - start_ns),
                            .open = true});
  }
  return trace;
}

class RunTrace {
 public:
  RunTrace(const std::string& path, const Run& run, const TraceOptions& options)
      : run_(run),
        findings_(findings(run)),
        onsets_(findings_.size()),
        processes_(traced_processes(run, options.ranks, findings_)),
        writer_(path, kRunProcessNumber + run.processes.size()) {}

  void write() {
    for (const TracedProcess& traced : processes_) write_process(traced);
    write_run();
    writer_.finish();
  }

 private:
  [[nodiscard]] std::uint64_t share_of(std::uint64_t most) const {
    constexpr std::uint64_t kLeast = 16;
    return std::max<std::uint64_t>(most / processes_.size(), kLeast);
  }

  void write_process(const TracedProcess& traced) {
    const Process& process = *traced.process;
    const bool has_room = section_slices_ < kMostSectionSlices;
    writer_.name_process(traced.number,
                         title_of_process(process) + (has_room ? "" : ", sections left out"));
    std::vector<Trace> traces;
    if (has_room && process.trace_count > 0) traces = read_traces(process);
    const RunFile file = write_steps(traced, traces);
    write_reasons(traced, traces);
    traces.push_back(open_at_last_flush(file));
    section_slices_ += write_trace_sections(writer_, traced, traces);
    write_sensors(traced, to_seconds(file.identity ? file.identity->start_ns : 0));
  }

  // A counter holds its value from its time on, and a rate is of the time before its sample.
  void write_sensors(const TracedProcess& traced, Seconds before) {
    const std::set<std::string> rates = sensors_that_are_rates();
    for (const SensorSample& sample : read_sensors(*traced.process, share_of(kMostSensorSamples))) {
      for (const auto& [name, value] : sample.values) {
        const Seconds from = rates.contains(name) ? before : sample.time;
        writer_.counter(traced.number, "system", name, traced.zero + trace_ns(from), value);
      }
      before = sample.time;
    }
  }

  RunFile write_steps(const TracedProcess& traced, const std::vector<Trace>& traces) {
    std::set<std::uint64_t> alone;
    for (const Trace& trace : traces) {
      for (const TraceStep& step : trace.steps) alone.insert(step.index);
    }
    std::multimap<std::uint64_t, std::size_t> awaited;  // the findings, by their onset
    for (std::size_t at = 0; at < findings_.size(); ++at) {
      const Finding& finding = findings_[at];
      if (!finding.onset_step || onsets_[at]) continue;
      if (finding.rank && finding.rank != traced.process->rank) continue;
      awaited.emplace(*finding.onset_step, at);
      alone.insert(*finding.onset_step);
    }
    const auto place_onsets = [&](const StepRow& row) {
      // The step after a row may be one that never ended, as in a stall.
      for (auto next = awaited.lower_bound(row.index);
           next != awaited.end() && next->first - row.index <= row.count; ++next) {
        const bool is_after = next->first - row.index == row.count;
        onsets_[next->second] =
            traced.zero + trace_ns(to_seconds(row.start_ns + (is_after ? row.total_ns : 0)));
      }
    };
    return write_trace_steps(writer_, traced, run_.snapshot.steps, share_of(kMostStepSlices), alone,
                             place_onsets);
  }

  // Marks the steps that have their sections, and says why they were saved.
  void write_reasons(const TracedProcess& traced, const std::vector<Trace>& traces) {
    std::optional<TraceTrack> track;
    for (const Trace& trace : traces) {
      for (const TraceStep& step : trace.steps) {
        const bool is_trigger =
            trace.step ? step.index == trace.step : &step == &trace.steps.back();
        if (!is_trigger && !step.normal && !step.partial) continue;
        if (!track) track = writer_.add_track(traced.number, "saved traces");
        const auto mark = [&](std::string name) {
          writer_.instant(*track,
                          {.name = std::move(name),
                           .category = "saved",
                           .start = traced.zero + trace_ns(step.start),
                           .arguments = [&](JsonWriter& json) { json.field("step", step.index); }});
        };
        if (is_trigger) mark(trace.reason);
        if (step.normal) mark("normal step");
        if (step.partial) mark("some sections were overwritten");
      }
    }
  }

  void write_run() {
    writer_.name_process(kRunProcessNumber, "run " + run_.id);
    const TraceNs start = start_of_run(run_);
    const StepStats& steps = run_.snapshot.steps;
    writer_.slice(writer_.add_track(kRunProcessNumber, "run"),
                  {.name = run_.id,
                   .category = "run",
                   .start = start,
                   .end = start + trace_ns(run_.snapshot.elapsed),
                   .arguments = [&](JsonWriter& json) {
                     json.field("complete", run_.complete());
                     json.field("processes", run_.processes.size());
                     json.field("steps", steps.count());
                   }});
    if (findings_.empty()) return;
    const TraceTrack track = writer_.add_track(kRunProcessNumber, "findings");
    for (std::size_t at = 0; at < findings_.size(); ++at) {
      const Finding& finding = findings_[at];
      writer_.instant(track, {.name = finding.kind,
                              .category = "finding",
                              .start = onsets_[at].value_or(start),
                              .arguments = [&](JsonWriter& json) {
                                json.field("severity", finding.severity);
                                json.field("message", finding.message);
                                if (!finding.advice.empty()) json.field("advice", finding.advice);
                                if (finding.section)
                                  json.field("section", printable(slashed(*finding.section)));
                                if (finding.rank) json.field("rank", finding.rank);
                                if (finding.onset_step) json.field("step", finding.onset_step);
                              }});
    }
  }

  const Run& run_;
  std::vector<Finding> findings_;
  std::vector<std::optional<TraceNs>> onsets_;
  std::vector<TracedProcess> processes_;
  TraceWriter writer_;
  std::size_t section_slices_ = 0;
};

}  // namespace
}  // namespace detail

void write_trace(const std::string& path, const Run& run, const TraceOptions& options) {
  detail::RunTrace(path, run, options).write();
}

}  // namespace stepwatch
