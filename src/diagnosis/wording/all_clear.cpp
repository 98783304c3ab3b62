// What is said of steps in which nothing was found: what was checked, and what the time goes to.
#include <algorithm>
#include <cmath>
#include <functional>

#include "base/units.hpp"
#include "data/stacks/hotspots.hpp"
#include "diagnosis/pitfalls/pitfalls.hpp"
#include "diagnosis/slow_requests.hpp"
#include "diagnosis/wording/wording.hpp"

namespace stepwatch::detail {
namespace {

constexpr std::size_t kMostNamedPhases = 4;
constexpr std::size_t kMostNamedLines = 3;
constexpr double kLeastNamedPart = 0.05;
// Fewer give a line's share to no better than ten points.
constexpr std::size_t kFewestSamplesForLines = 25;
// 16 that have settled, and as many after a rise.
constexpr std::uint64_t kFewestToSeeSlowdown = 32;

// As in the report's headline: a rank's restarts add up, and so do processes without a rank.
std::uint64_t steady_steps_of(DiagnosedProcesses processes) {
  std::map<std::optional<int>, std::uint64_t> by_rank;
  std::uint64_t most = 0;
  for (const DiagnosedProcess& process : processes)
    most = std::max(most, by_rank[process.rank] += process.steady().count);
  return most;
}

bool could_show_slowdown(const DiagnosedProcess& process) {
  return process.steady().count >= kFewestToSeeSlowdown;
}

const char* why_not_stragglers(StragglerCheck check, const StepStats& steps) {
  if (!steps.communication()) return "no collective was measured";
  return check == StragglerCheck::too_short_on_cpu
             ? "a rank was slower, but too briefly to tell that from a CPU core's changing speed"
             : "the files have too few steps that were saved individually on all ranks";
}

// Only what this run gave the means to check.
std::string what_was_checked(const Bottlenecks& bottlenecks, DiagnosedProcesses processes,
                             const Snapshot& snapshot) {
  const auto has = [&](Stage stage) {
    return std::ranges::any_of(snapshot.sections,
                               [=](const auto& entry) { return stage_of(entry.first) == stage; });
  };
  std::vector<std::string> checked;
  std::vector<std::string> unchecked;
  const auto add = [&](const char* name, bool was_checked, const char* why_not = nullptr) {
    if (was_checked) checked.emplace_back(name);
    if (!was_checked && why_not != nullptr)
      unchecked.push_back(name + std::string(" (") + why_not + ")");
  };
  const StepStats& steps = snapshot.steps;
  add("slowdowns", std::ranges::any_of(processes, could_show_slowdown), "too few steps");
  add("spikes", true);
  add("hangs", true);
  add("waits for input", steps.data_wait().has_value(),
      processes.front().detectors->trains() ? "not measured" : nullptr);
  add("waits in collectives", steps.communication().has_value());
  add("stragglers", bottlenecks.straggler_check == StragglerCheck::done,
      bottlenecks.has_ranks ? why_not_stragglers(bottlenecks.straggler_check, steps) : nullptr);
  add("an idle device", bottlenecks.device_busy.has_value());
  add("garbage collection", has(Stage::gc));
  add("slow requests", has_enough_requests(snapshot.requests));
  add("padding", steps.work.tokens && steps.work.padded_tokens);
  add("evaluation", has(Stage::eval));
  add("checkpoints", has(Stage::checkpoint));
  add("memory growth", std::ranges::all_of(processes, [](const DiagnosedProcess& process) {
        return process.detectors->sensors().could_show_growth();
      }));
  for (std::string& pitfall : pitfalls_checked(processes)) checked.push_back(std::move(pitfall));
  return " Checked: " + listed(checked) + "." +
         (unchecked.empty() ? "" : " Not checked: " + listed(unchecked) + ".");
}

// The whole percents add up to 100.
std::string phases_of_steps(const StepStats& steps) {
  std::vector<std::pair<Seconds, Path>> phases;
  Seconds whole = steps.unattributed;
  Seconds in_no_gap = steps.unattributed;
  for (const auto& [path, share] : steps.split) {
    if (path.size() > 1) continue;
    phases.emplace_back(share.time, path);
    whole += share.time;
  }
  for (const auto& [place, time] : steps.gaps) {
    phases.emplace_back(time, gap_path(place));
    in_no_gap -= time;
  }
  phases.emplace_back(in_no_gap, Path());
  if (whole <= Seconds{}) return "";
  std::ranges::stable_sort(phases, std::greater(), [](const auto& phase) { return phase.first; });

  std::vector<std::string> parts;
  long left = 100;
  for (const auto& [time, path] : phases) {
    if (parts.size() == kMostNamedPhases || (!parts.empty() && time / whole < kLeastNamedPart))
      break;
    const long percent = std::min(std::lround(100 * (time / whole)), left);
    left -= percent;
    parts.push_back(place_name(path) + " (" + std::to_string(percent) + "%)");
  }
  if (left > 0) parts.push_back("the rest (" + std::to_string(left) + "%)");
  return " The step time goes to " + listed(parts) + ".";
}

void add_hottest_lines(Finding& finding, DiagnosedProcesses processes) {
  std::map<CodeLine, double> seconds;
  double whole = 0;
  std::size_t samples = 0;
  for (const DiagnosedProcess& process : processes) {
    const Detectors& detectors = *process.detectors;
    const StackTimes times =
        times_of(detectors.stacks(), [&](const StackSample& sample, const ThreadStack& thread) {
          const bool counts = thread.role == ThreadRole::stepping && detectors.is_in_loop(sample);
          samples += counts ? 1 : 0;
          return counts;
        });
    whole += total_of(times);
    for (const Hotspot& hotspot : hotspots_of(detectors.stacks().table, times))
      seconds[hotspot.at.code] += hotspot.at.seconds;
  }
  if (samples < kFewestSamplesForLines) return;
  std::vector<LineTime> lines;
  for (const auto& [code, own] : seconds) {
    if (own >= kLeastNamedPart * whole) lines.push_back({.code = code, .seconds = own});
  }
  std::ranges::stable_sort(lines, std::greater(), &LineTime::seconds);
  lines.resize(std::min(lines.size(), kMostNamedLines));
  std::vector<std::string> parts;
  for (const LineTime& line : lines) {
    const Frame& frame = finding.frames.emplace_back(frame_of(line, whole));
    parts.push_back(describe_code(line.code) + " with " + whole_percent(frame.share) +
                    (parts.empty() ? " of the time" : ""));
  }
  if (parts.empty()) return;
  finding.message += (parts.size() == 1 ? " The hottest line is " : " The hottest lines are ") +
                     listed(parts) + ".";
}

// Automatic recording can take a wait for input for a wait for a request.
std::string what_was_taken_for_idle(const Snapshot& snapshot) {
  const StepStats& steps = snapshot.steps;
  if (!snapshot.is_automatic || steps.idle <= steps.wall) return "";
  return " For " + whole_percent(steps.idle / (steps.idle + steps.wall)) +
         " of its time the loop was idle, which no rate includes. If it was waiting for input and "
         "not for requests, then input is the limit.";
}

std::string device_as_the_limit(const Bottlenecks& bottlenecks, double busy) {
  constexpr double kLeastDoubt = 0.1;
  const double least = std::max(busy - bottlenecks.device_unseen, 0.0);
  const std::string from =
      bottlenecks.device_unseen >= kLeastDoubt ? whole_percent(least) + " to " : "";
  return "The device is the limit. It has work for " + from + whole_percent(busy) +
         of_the_step_time(Seconds(bottlenecks.step_s)) + "." +
         (bottlenecks.has_ranks ? " A kernel that waits for another rank counts as work." : "");
}

}  // namespace

Finding all_clear(const Bottlenecks& bottlenecks, DiagnosedProcesses processes,
                  const Snapshot& snapshot) {
  const ThroughputStats& rates = snapshot.throughput;
  const bool has_phases = rates.decode.steps > 0 && rates.prefill.steps + rates.mixed.steps > 0;
  const std::string opening =
      "No fault was found in " +
      counted(steady_steps_of(processes), has_phases ? "steady decode step" : "steady step");
  Finding finding = make_finding(
      kFindings.all_clear, opening + " of " + format_time(Seconds(bottlenecks.step_s)) + " each.");
  if (const std::optional<double> busy = bottlenecks.device_busy) {
    finding = make_finding(kFindings.device_bound,
                           device_as_the_limit(bottlenecks, *busy) + " " + opening + ".");
    finding.evidence["device_busy"] = *busy;
  }
  finding.evidence["step_s"] = bottlenecks.step_s;
  finding.message += phases_of_steps(snapshot.steps.steady_or_all());
  add_hottest_lines(finding, processes);
  finding.message += what_was_taken_for_idle(snapshot);
  finding.message += what_was_checked(bottlenecks, processes, snapshot);
  return finding;
}

}  // namespace stepwatch::detail
