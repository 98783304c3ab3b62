// Has what was detected explained and worded, and puts the findings in order.
#include <algorithm>
#include <functional>

#include "base/lists.hpp"
#include "base/units.hpp"
#include "diagnosis/pitfalls/pitfalls.hpp"
#include "diagnosis/wording/wording.hpp"

namespace stepwatch::detail {
namespace {

constexpr std::size_t kMostStallFindings = 8;
constexpr std::size_t kMostSlowdownFindings = 8;
constexpr std::size_t kMostSpikeFindings = 4;
constexpr double kMostLostIfAllClear = 0.1;

template <class Explanation>
std::vector<Finding> describe_all(const std::vector<Explanation>& explanations) {
  return to_vector(explanations, [](const Explanation& one) { return describe(one); });
}

// Keeps the largest by a figure of their evidence. One that goes on comes before any that is over.
std::vector<Finding> largest_of(std::vector<Finding> found, const char* figure, std::size_t most,
                                const char* noun, std::uint64_t count_of_all = 0) {
  std::ranges::stable_sort(found, std::greater(), [figure](const Finding& each) {
    return std::pair(!each.end_step, each.evidence.at(figure));
  });
  if (found.size() <= most) return found;
  const std::uint64_t left_out = std::max<std::uint64_t>(count_of_all, found.size()) - most;
  found.resize(most);
  found.back().message += " Left out: " + counted(left_out, noun) + ".";
  return found;
}

}  // namespace

std::vector<Finding> incident_findings(DiagnosedProcesses processes, Stragglers stragglers) {
  std::uint64_t stalls = 0;
  for (const DiagnosedProcess& process : processes)
    stalls = std::max(stalls, process.incidents.ended_stalls);
  std::vector<Finding> found = largest_of(describe_all(explain_stalls(processes)), "stalled_s",
                                          kMostStallFindings, "shorter stall", stalls);
  std::vector<Finding> slowdowns =
      largest_of(describe_all(explain_slowdowns(processes, stragglers)), "lost_s",
                 kMostSlowdownFindings, "smaller slowdown");
  std::ranges::stable_sort(slowdowns, {}, &Finding::onset_step);
  append(found, slowdowns);
  append(found, describe_all(explain_stragglers(processes, stragglers)));
  append(found, describe_all(explain_memory_growth(processes)));
  append(found, largest_of(describe_all(explain_spikes(processes)), "lost_s", kMostSpikeFindings,
                           "smaller spike group"));
  return found;
}

std::vector<Finding> diagnose(DiagnosedProcesses processes, const Snapshot& snapshot,
                              Stragglers stragglers) {
  std::vector<Finding> found = incident_findings(processes, stragglers);
  const auto is_trouble = [](const Finding& finding) { return finding.severity != Severity::info; };
  Bottlenecks bottlenecks = find_bottlenecks(processes, snapshot, stragglers);
  // One spike is no warning, but a run that lost much of its time to it is not all clear.
  const auto lost_much = [](const DiagnosedProcess& process) {
    return process.incidents.slow_seconds >
           kMostLostIfAllClear * process.detectors->seconds_after_warmup();
  };
  if (std::ranges::any_of(found, is_trouble) || std::ranges::any_of(processes, lost_much))
    bottlenecks.is_conclusive = false;
  std::vector<Finding> limits = describe(bottlenecks);
  if (limits.empty() && bottlenecks.is_conclusive) limits.push_back(all_clear(bottlenecks));
  std::ranges::stable_sort(found, std::greater(), is_trouble);
  found.insert(std::ranges::find_if_not(found, is_trouble), limits.begin(), limits.end());
  add_pitfalls(processes, snapshot, found);
  return found;
}

}  // namespace stepwatch::detail
