// What a straggler does differently, and whose memory grows most.
#include <array>

#include "diagnosis/explain/explanations.hpp"

namespace stepwatch::detail {
namespace {

Attribution against_the_others(int rank, DiagnosedProcesses processes) {
  MeanStep own;
  MeanStep others;
  std::array<double, 2> steps{};
  for (const DiagnosedProcess& process : processes)
    steps[process.rank == rank ? 1 : 0] += static_cast<double>(process.steady().count);
  if (steps[0] == 0 || steps[1] == 0) return {};
  for (const DiagnosedProcess& process : processes) {
    const bool is_it = process.rank == rank;
    (is_it ? own : others)
        .add(MeanStep(process.steady(), *process.paths),
             static_cast<double>(process.steady().count) / steps[is_it ? 1 : 0]);
  }
  return attribute(others, own, {.with_communication = false});
}

}  // namespace

std::vector<ExplainedStraggler> explain_stragglers(DiagnosedProcesses processes,
                                                   Stragglers stragglers) {
  std::vector<ExplainedStraggler> found;
  for (const Straggler& one : stragglers) {
    // The sections' means are of the whole run, and say little about its end.
    const Attribution cause =
        one.since || one.has_more_work() ? Attribution() : against_the_others(one.rank, processes);
    found.push_back({.blame = {cause.section(), one.rank}, .straggler = one, .cause = cause});
  }
  return found;
}

std::vector<ExplainedGrowth> explain_memory_growth(DiagnosedProcesses processes) {
  std::vector<ExplainedGrowth> found;
  for (const Sensor sensor : kMemorySensors) {
    ExplainedGrowth most;
    for (const DiagnosedProcess& process : processes) {
      const std::optional<Growth> growth = process.detectors->sensors().growth(sensor);
      if (!growth) continue;
      ++most.processes;
      if (growth->to - growth->from <= most.growth.to - most.growth.from) continue;
      most.blame.rank = process.rank;
      most.process = &process;
      most.growth = *growth;
    }
    if (most.growth.seconds > 0) found.push_back(most);
  }
  return found;
}

}  // namespace stepwatch::detail
