// A rank's spike makes one in the others' collectives, and only the first is told.
#include "base/sums.hpp"
#include "diagnosis/explain/code_causes.hpp"

namespace stepwatch::detail {
namespace {

constexpr double kCostlyShare = 0.02;  // of the steps' time

// Those of all ranks that have one cause.
struct SharedSpikes {
  const DiagnosedProcess* process = nullptr;  // that lost most
  const SpikeGroup* group = nullptr;
  double lost_seconds = 0;
  std::size_t processes = 0;
};

}  // namespace

std::vector<ExplainedSpikes> explain_spikes(DiagnosedProcesses processes) {
  std::map<Path, SharedSpikes> by_cause;
  double own_losses = 0;
  for (const DiagnosedProcess& process : processes) {
    for (const auto& [key, group] : process.incidents.spikes) {
      SharedSpikes& shared = by_cause[key];
      shared.lost_seconds += group.lost_seconds;
      if (shared.processes++ == 0 || group.lost_seconds > shared.group->lost_seconds) {
        shared.process = &process;
        shared.group = &group;
      }
      if (group.cause.stage != Stage::communication) own_losses += group.lost_seconds;
    }
  }
  const std::size_t ranks = count_ranks(processes);
  std::vector<ExplainedSpikes> found;
  for (const auto& [key, shared] : by_cause) {
    const SpikeGroup& group = *shared.group;
    const DiagnosedProcess& process = *shared.process;
    const double lost = group.lost_seconds;
    const double share = ratio(lost, process.detectors->seconds_after_warmup()).value_or(0);
    const bool is_echo = ranks > 1 && group.cause.stage == Stage::communication &&
                         own_losses + process.waited_seconds() > lost / 2;
    const bool is_worth_telling =
        group.worst_seconds >= 2 * group.usual_seconds || period_of(group) || share >= kCostlyShare;
    if (is_echo || !is_worth_telling) continue;
    const bool apart =
        ranks == 1 || shared.lost_seconds - lost < lost * static_cast<double>(ranks - 1) / 2;
    const Blame blame{if_section(group.cause.section), apart ? process.rank : std::nullopt};
    found.push_back({.blame = blame,
                     .process = &process,
                     .group = &group,
                     .ranks = std::min(shared.processes, ranks),
                     .stands_apart = apart,
                     .share = share,
                     .is_costly = share >= kCostlyShare && !is_side_task(group.cause.stage) &&
                                  group.count > 1});
    found.back().blame.code = code_of(found.back());
    found.back().blame.code.cores = core_use_of(process, processes);
  }
  return found;
}

}  // namespace stepwatch::detail
