#include "run/goodput.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "base/sums.hpp"
#include "diagnosis/diagnosed_process.hpp"
#include "format/run_file.hpp"
#include "run/stepping_times.hpp"

namespace stepwatch::detail {

namespace {

using GoodputMember = Seconds Goodput::*;

// Null for a stage that has no part of its own.
GoodputMember goodput_part_of(Stage stage) {
  if (stage == Stage::eval) return &Goodput::evaluation;
  if (stage == Stage::checkpoint) return &Goodput::checkpoints;
  if (stage == Stage::idle) return &Goodput::idle;
  return stage == Stage::compile ? &Goodput::startup : nullptr;
}

Seconds time_with_own_part(std::span<const Share> shares, const PathList& paths) {
  Seconds sum{};
  for (const Share& share : shares) {
    if (goodput_part_of(stage_of(names_of(paths, share.path))) != nullptr)
      sum += to_seconds(share.ns);
  }
  return sum;
}

}  // namespace

void TimeOutsideSteps::add(const RunFile& file) {
  const StepTotals& steps = file.recorded.steps;
  if (steps.durations.count == 0) return;
  const Shares all = stepping_times(file);
  for (const Share& time : all) with_steps[names_of(file.paths, time.path)] += to_seconds(time.ns);
  if (!file.identity) return;
  const auto rest = [](std::uint64_t ns, Seconds counted) {
    return std::max(to_seconds(ns) - counted, Seconds{});
  };
  const Seconds in_setup = time_with_own_part(steps.outside.setup, file.paths);
  const Seconds in_pauses = time_with_own_part(steps.sum.pause.split, file.paths);
  const Seconds start = rest(minus_or_zero(steps.sum.start_ns, file.identity->start_ns), in_setup);
  const Seconds quiet_start = std::min(to_seconds(steps.outside.quiet_start_ns), start);
  before += start - quiet_start;
  idle += to_seconds(steps.outside.idle_ns) + quiet_start;
  between += rest(steps.sum.pause.ns, in_pauses);
  if (!file.status) return;
  const Seconds later = time_with_own_part(all, file.paths) -
                        time_with_own_part(steps.sum.split, file.paths) - in_setup - in_pauses;
  const bool is_over =
      file.status->ended || (file.status->step && file.status->step->between_loops);
  if (!is_over) return;
  // A server waits for its next request until it is stopped.
  (steps.outside.idle_ns > 0 ? idle : after) +=
      rest(minus_or_zero(file.status->now_ns, steps.end_ns), std::max(later, Seconds{}));
}

void TimeOutsideSteps::add(const Snapshot& snapshot, const DiagnosedProcess& process) {
  for (const auto& [path, stats] : snapshot.sections)
    with_steps[path] += snapshot.steps.on_timeline(path, stats.stepping_thread.total());
  idle += snapshot.steps.idle;
  const TimeSplit& pause = process.detectors->pauses().pause;
  between +=
      std::max(to_seconds(pause.ns) - time_with_own_part(pause.split, *process.paths), Seconds{});
}

RunTime split_run_time(const Snapshot& snapshot, DiagnosedProcesses processes,
                       const TimeOutsideSteps& outside_steps) {
  // Everything is first added up over the ranks.
  const StepStats& steps = snapshot.steps;
  Goodput sum{.productive = steps.finished_total()};
  for (const auto& [path, with_steps] : outside_steps.with_steps) {
    const GoodputMember part = goodput_part_of(stage_of(path));
    const GoodputMember round = goodput_part_of(stage_round_compilation(path));
    if (part == nullptr && round == nullptr) continue;
    const auto inside = steps.split.find(path);
    const Seconds in_steps = inside == steps.split.end() ? Seconds{} : inside->second.time;
    const Seconds time = std::max(with_steps, in_steps);
    if (round != nullptr) {
      sum.*round -= time;
      sum.startup += time;
    } else {
      sum.*part += time;
      sum.productive -= in_steps;
    }
  }
  const Seconds compilation = sum.startup;
  std::set<std::optional<int>> ranks;
  Seconds between = outside_steps.between;
  Seconds after = outside_steps.after;
  for (const DiagnosedProcess& process : processes) {
    ranks.insert(process.rank);
    const Incidents& incidents = process.incidents;
    const auto take = [&](Seconds& into, double seconds) {
      const Seconds taken =
          std::clamp(Seconds(seconds), Seconds{}, std::max(sum.productive, Seconds{}));
      into += taken;
      sum.productive -= taken;
    };
    take(sum.startup, process.detectors->warmup_excess_seconds(incidents));
    // A wait between steps is put where one in a step is.
    const Seconds in_pauses = std::min(Seconds(process.waited_between_steps), between);
    between -= in_pauses;
    sum.productive += in_pauses;
    take(sum.evaluation, process.waited_for.evaluation);
    take(sum.checkpoints, process.waited_for.checkpoints);
    const double waited = process.waited_seconds();
    take(between, waited + in_pauses.count() - process.waited_for.total());
    // That wait was also seen as stalls or spikes.
    take(sum.stalls, incidents.stalled_seconds - waited);
    take(sum.slowdowns, incidents.slow_seconds - std::max(waited - incidents.stalled_seconds, 0.0));
    for (const Stall& stall : incidents.stalls) {
      if (stall.ended || !process.counts(stall)) continue;
      sum.stalls += Seconds(stall.seconds);
      after = std::max(after - Seconds(stall.seconds), Seconds{});
    }
  }

  // Ranks run side by side even where one starts late. Other processes may also take turns.
  const double at_once =
      std::max(ratio(steps.finished_total().count(), steps.wall.count()).value_or(1),
               static_cast<double>(ranks.size()));
  // A process starts, is idle and ends as a whole, however many of its threads serve at once.
  const double processes_at_once =
      std::min(at_once, static_cast<double>(std::max<std::size_t>(processes.size(), 1)));
  Seconds idle = outside_steps.idle;
  const auto trains = [](const DiagnosedProcess& process) { return process.detectors->trains(); };
  if (!snapshot.is_automatic && snapshot.requests.latency.count() > 0 &&
      std::ranges::none_of(processes, trains))
    idle += std::exchange(after, {});
  Goodput mean{.wall = std::max(snapshot.elapsed, steps.wall)};
  Seconds left = mean.wall;
  // The time before the first step comes last, because an older file does not say what is in it.
  for (const auto part : {&Goodput::productive, &Goodput::stalls, &Goodput::slowdowns,
                          &Goodput::evaluation, &Goodput::checkpoints, &Goodput::startup}) {
    const Seconds before = part == &Goodput::startup ? outside_steps.before : Seconds{};
    mean.*part = std::clamp((sum.*part / at_once) + (before / processes_at_once), Seconds{}, left);
    left -= mean.*part;
  }
  // A section for the wait may have been left out of the steps too.
  mean.idle = std::clamp(std::max(sum.idle / at_once, idle / processes_at_once), Seconds{}, left);
  left -= mean.idle;
  mean.other = left;
  mean.between_steps = std::min(between / at_once, left);
  mean.shutdown = std::min(after / processes_at_once, left - mean.between_steps);
  const Seconds compiling = std::min(compilation / at_once, mean.startup);
  return {.goodput = mean,
          .compilation = compiling,
          .warmup = std::min((sum.startup - compilation) / at_once, mean.startup - compiling)};
}

}  // namespace stepwatch::detail
