#include "run/cross_rank_waits.hpp"

#include <algorithm>
#include <map>

#include "base/sums.hpp"
#include "data/steps/device_shares.hpp"
#include "run/stepping_times.hpp"

namespace stepwatch::detail {
namespace {

struct RankTimes {
  EvalAndCheckpointTime side_tasks;
  double waiting = 0;
  double longest = 0;  // evaluation or checkpoint
};

// A rank's host does not wait in such a collective, but it lasts until the last rank has come.
Seconds side_stream_collectives(const RunFile& file) {
  if (!file.recorded.steps.sum.timeline) return {};
  StepStats steps;
  add_to_steps(steps, file.recorded, file.paths);
  return collectives_beside(steps);
}

RankTimes rank_times_of(const RunFile& file) {
  RankTimes times{.side_tasks = {}, .waiting = side_stream_collectives(file).count()};
  for (const Share& time : stepping_times(file)) {
    const Stage stage = stage_of(names_of(file.paths, time.path));
    const double seconds = to_seconds(time.ns).count();
    if (stage == Stage::communication) times.waiting += seconds;
    if (!is_eval_or_checkpoint(stage)) continue;
    (stage == Stage::eval ? times.side_tasks.evaluation : times.side_tasks.checkpoints) += seconds;
  }
  for (const auto& [key, stats] : file.recorded.sections) {
    if (key.group == kSteppingThreads &&
        is_eval_or_checkpoint(stage_of(names_of(file.paths, key.path))))
      times.longest = std::max(times.longest, to_seconds(stats.max_ns).count());
  }
  for (const OpenSpans& open : file.status.value_or(Status()).open) {
    if (is_eval_or_checkpoint(stage_of(names_of(file.paths, open.path))))
      times.longest = std::max(times.longest, to_seconds(open.mean_age_ns).count());
  }
  return times;
}

// The steady steps of one rank, and the time round them.
struct RankSteps {
  double steps = 0;
  double steady_ns = 0;
  double paused_ns = 0;
  double waiting_ns = 0;  // in steps
};

// Empty for a process that is no rank among others.
RankSteps rank_steps_of(const RunFile& file) {
  if (!file.identity || !file.identity->process.rank || file.recorded.rate_windows.run.steps == 0)
    return {};
  const StepRow& all = file.recorded.steps.sum;
  RankSteps own{.steps = static_cast<double>(file.recorded.rate_windows.run.steps),
                .steady_ns = static_cast<double>(file.recorded.rate_windows.run.wall_ns),
                .paused_ns = static_cast<double>(all.pause.ns),
                .waiting_ns = side_stream_collectives(file).count() * 1e9};
  for (const Share& share : all.split) {
    if (stage_of(names_of(file.paths, share.path)) == Stage::communication)
      own.waiting_ns += static_cast<double>(share.ns);
  }
  return own;
}

// What it waits longer than the rank that waits least is for that rank's own work.
void find_waits_between_steps(std::span<DiagnosedProcess> processes) {
  const auto is_stepping_rank = [](const DiagnosedProcess& one) {
    return one.rank && one.detectors->pauses().count > 0;
  };
  std::map<std::size_t, double> least;  // by attempt
  for (DiagnosedProcess& process : processes) {
    if (!is_stepping_rank(process)) continue;
    for (const Share& share : process.detectors->pauses().pause.split) {
      const Path path = names_of(*process.paths, share.path);
      if (path.size() == 1 && stage_of(path) == Stage::communication)
        process.waited_between_steps += to_seconds(share.ns).count();
    }
    double& own = least.try_emplace(process.attempt, process.waited_between_steps).first->second;
    own = std::min(own, process.waited_between_steps);
  }
  for (DiagnosedProcess& process : processes) {
    if (is_stepping_rank(process)) process.waited_between_steps -= least[process.attempt];
  }
}

}  // namespace

std::vector<std::uint64_t> waits_for_pauses_ns(std::span<const ProcessReader* const> readers) {
  std::vector<RankSteps> ranks;
  std::map<std::size_t, RankSteps> most_paused;  // by attempt
  for (const ProcessReader* reader : readers) {
    const RankSteps& own = ranks.emplace_back(rank_steps_of(reader->file()));
    RankSteps& most = most_paused[reader->attempt()];
    if (own.paused_ns > most.paused_ns) most = own;
  }
  std::vector<std::uint64_t> waits(readers.size());
  for (std::size_t place = 0; place < readers.size(); ++place) {
    const RankSteps& own = ranks[place];
    const RankSteps& most = most_paused[readers[place]->attempt()];
    if (own.steps == 0 || most.steps == 0) continue;
    // Ranks keep in step, so the wait shows in all three ways. Where one is missing, as after a
    // barrier between steps, the steps did not bear it.
    const double wait_ns =
        std::min({most.paused_ns - own.paused_ns, own.waiting_ns - most.waiting_ns,
                  own.steady_ns - (most.steady_ns * own.steps / most.steps)});
    waits[place] = static_cast<std::uint64_t>(std::clamp(wait_ns, 0.0, 1e19));
  }
  return waits;
}

void find_cross_rank_waits(std::span<DiagnosedProcess> processes,
                           std::span<const ProcessReader* const> readers) {
  std::vector<RankTimes> times;
  std::map<std::size_t, RankTimes> busiest;  // by attempt
  for (const ProcessReader* reader : readers) {
    const RankTimes& own = times.emplace_back(rank_times_of(reader->file()));
    RankTimes& most = busiest[reader->attempt()];
    if (own.side_tasks.total() > most.side_tasks.total()) most = own;
  }
  find_waits_between_steps(processes);
  const std::vector<std::uint64_t> waits_ns = waits_for_pauses_ns(readers);
  for (std::size_t place = 0; place < processes.size(); ++place) {
    processes[place].waited_for_pauses = to_seconds(waits_ns[place]).count();
    const RankTimes& own = times[place];
    const RankTimes& most = busiest[readers[place]->attempt()];
    processes[place].longest_eval_or_checkpoint_s = own.longest;
    const EvalAndCheckpointTime more{
        .evaluation = std::max(most.side_tasks.evaluation - own.side_tasks.evaluation, 0.0),
        .checkpoints = std::max(most.side_tasks.checkpoints - own.side_tasks.checkpoints, 0.0)};
    // Nobody waits for a checkpoint after the last step.
    const double share =
        std::clamp(ratio(own.waiting - most.waiting, more.total()).value_or(0), 0.0, 1.0);
    processes[place].waited_for = {.evaluation = share * more.evaluation,
                                   .checkpoints = share * more.checkpoints};
  }
}

}  // namespace stepwatch::detail
