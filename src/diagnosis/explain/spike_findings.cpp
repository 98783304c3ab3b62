// Spikes in words. A rank's spike makes one in the others' collectives, and only the first is told.
#include <algorithm>
#include <functional>

#include "base/sums.hpp"
#include "base/units.hpp"
#include "diagnosis/diagnosed_process.hpp"

namespace stepwatch::detail {
namespace {

constexpr std::size_t kMostSpikeFindings = 4;
constexpr double kCostlyShare = 0.02;  // of the steps' time

struct SharedSpikes {
  const DiagnosedProcess* process = nullptr;  // that lost most
  const SpikeGroup* group = nullptr;
  double others_lost = 0;
  std::uint64_t others = 0;

  void add(const DiagnosedProcess& own, const SpikeGroup& own_group) {
    if (group == nullptr || own_group.lost_seconds > group->lost_seconds) {
      if (group != nullptr) others_lost += group->lost_seconds;
      others += group != nullptr ? 1 : 0;
      process = &own;
      group = &own_group;
    } else {
      others_lost += own_group.lost_seconds;
      ++others;
    }
  }
};

std::string how_often(const SpikeGroup& group, std::uint64_t first_step) {
  const std::string worst = "step " + format_count(first_step + group.worst) + " took " +
                            format_time(Seconds(group.worst_seconds)) + ", against a usual " +
                            format_time(Seconds(group.usual_seconds));
  if (group.count == 1) return ": " + worst;
  const auto period = period_of(group);
  return (period ? ", one every " + counted(*period, "step") : ", with no period") + ": " + worst;
}

std::string advice_for_spikes(const SpikeGroup& group, const DiagnosedProcess& process) {
  if (!group.singled_out) return "Look for what else runs on the host.";
  if (group.cause.stage == Stage::input && period_of(group)) {
    return "If each is an epoch's first batch, keep the loader's workers with "
           "persistent_workers=True. Otherwise add prefetching, and check the storage.";
  }
  if (group.cause.stage == Stage::communication && process.is_live) {
    return "Another rank may have been evaluating, saving or slow: the report of all ranks says "
           "which.";
  }
  return advice_for(group.cause);
}

Finding describe_spikes(const SharedSpikes& shared, std::size_t processes) {
  const SpikeGroup& group = *shared.group;
  const DiagnosedProcess& process = *shared.process;
  const double share =
      ratio(group.lost_seconds, to_seconds(process.monitor->steady().total_ns).count()).value_or(0);
  const bool apart =
      processes == 1 ||
      shared.others_lost < group.lost_seconds * static_cast<double>(processes - 1) / 2;
  const bool costly = share >= kCostlyShare && !is_aside(group.cause.stage) && group.count > 1;

  Finding finding{
      .kind = "spike", .severity = costly ? Severity::warning : Severity::info, .message = {}};
  const std::string place = group.singled_out ? " in " + place_name(group.cause.section)
                                              : " with no one section to blame";
  finding.message =
      counted(group.count, "spike") + place +
      (apart ? process.where()
             : " on " + counted(std::min<std::uint64_t>(shared.others + 1, processes), "rank")) +
      how_often(group, process.first_step) + ". " + (group.count == 1 ? "It" : "They") + " cost " +
      format_percent(share) + " of the steps' time" + (process.is_live ? " so far. " : ". ") +
      advice_for_spikes(group, process) + process.trace_note(group.first, group.latest.back());
  if (group.singled_out) finding.section = if_section(group.cause.section);
  if (apart) finding.rank = process.rank;
  finding.onset_step = process.first_step + group.first;
  finding.end_step = process.first_step + group.latest.back() + 1;
  finding.ratio = ratio(group.worst_seconds, group.usual_seconds);
  finding.evidence = {{"count", static_cast<double>(group.count)},
                      {"worst_step", static_cast<double>(process.first_step + group.worst)},
                      {"worst_s", group.worst_seconds},
                      {"usual_s", group.usual_seconds},
                      {"lost_s", group.lost_seconds}};
  if (const auto period = period_of(group))
    finding.evidence["period_steps"] = static_cast<double>(*period);
  finding.cause = period_of(group) ? "periodic" : "irregular";
  return finding;
}

bool is_worth_telling(const SharedSpikes& shared) {
  const double steady_seconds = to_seconds(shared.process->monitor->steady().total_ns).count();
  return shared.group->worst_seconds >= 2 * shared.group->usual_seconds ||
         period_of(*shared.group) || shared.group->lost_seconds >= kCostlyShare * steady_seconds;
}

}  // namespace

std::vector<Finding> spike_findings(DiagnosedProcesses processes) {
  std::map<Path, SharedSpikes> by_cause;
  double own_losses = 0;
  for (const DiagnosedProcess& process : processes) {
    for (const auto& [key, group] : process.incidents.spikes) {
      by_cause[key].add(process, group);
      if (group.cause.stage != Stage::communication) own_losses += group.lost_seconds;
    }
  }
  const std::size_t ranks = side_by_side(processes);
  std::vector<Finding> found;
  for (const auto& [key, shared] : by_cause) {
    const bool is_echo =
        ranks > 1 && shared.group->cause.stage == Stage::communication &&
        own_losses + shared.process->waited_seconds() > shared.group->lost_seconds / 2;
    if (!is_echo && is_worth_telling(shared)) found.push_back(describe_spikes(shared, ranks));
  }
  std::ranges::stable_sort(found, std::greater(),
                           [](const Finding& each) { return each.evidence.at("lost_s"); });
  if (found.size() <= kMostSpikeFindings) return found;
  const std::size_t left_out = found.size() - kMostSpikeFindings;
  found.resize(kMostSpikeFindings);
  found.back().message += " Left out: " + counted(left_out, "smaller group") + " of spikes.";
  return found;
}

}  // namespace stepwatch::detail
