// Puts the findings of each kind together, in order.
#include <algorithm>
#include <functional>

#include "diagnosis/diagnosed_process.hpp"

namespace stepwatch::detail {
namespace {

void append_findings(std::vector<Finding>& into, std::span<const Finding> more) {
  into.insert(into.end(), more.begin(), more.end());
}

}  // namespace

std::vector<Finding> incident_findings(DiagnosedProcesses processes,
                                       std::span<const Finding> stragglers) {
  std::vector<Finding> found = stall_findings(processes);
  append_findings(found, slowdown_findings(processes, stragglers));
  append_findings(found, stragglers);
  append_findings(found, memory_findings(processes));
  append_findings(found, spike_findings(processes));
  return found;
}

std::vector<Finding> diagnose(DiagnosedProcesses processes, const Snapshot& snapshot,
                              std::span<const Finding> stragglers) {
  std::vector<Finding> found = incident_findings(processes, stragglers);
  const auto is_trouble = [](const Finding& finding) { return finding.severity != Severity::info; };
  const bool troubled = std::ranges::any_of(found, is_trouble);
  std::vector<Finding> limits = bottleneck_findings(processes, snapshot, stragglers);
  if (troubled) std::erase_if(limits, [](const Finding& each) { return each.kind == "all_clear"; });
  std::ranges::stable_sort(found, std::greater(), is_trouble);
  found.insert(std::ranges::find_if_not(found, is_trouble), limits.begin(), limits.end());
  return found;
}

}  // namespace stepwatch::detail
