// The findings about some monitored processes: the ranks of a run, or the one that is running.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <stepwatch/finding.hpp>
#include <stepwatch/snapshot.hpp>
#include <string>
#include <vector>

#include "diagnosis/monitor.hpp"

namespace stepwatch::detail {

// Seconds in the stages that one rank may do for all.
struct EvalAndCheckpointTime {
  double evaluation = 0;
  double checkpoints = 0;

  [[nodiscard]] double total() const { return evaluation + checkpoints; }
};

struct DiagnosedProcess {
  const Monitor* monitor = nullptr;
  Incidents incidents;
  const PathList* paths = nullptr;
  std::optional<int> rank;
  std::uint64_t first_step = 0;
  // "rank 3" or "process 4711"; empty when there is no other to tell it from.
  std::string name;
  bool is_live = false;
  bool ended = false;
  bool replaced = false;      // by a restart
  double silent_seconds = 0;  // by which its last flush came before the run's
  // NOLINTNEXTLINE(readability-redundant-member-init): keeps -Wmissing-field-initializers quiet
  EvalAndCheckpointTime waited_for{};       // another rank's, in its own collectives
  double longest_eval_or_checkpoint_s = 0;  // with one that is still open
  // In its steady steps, for whatever another rank did between its own. It overlaps `waited_for`.
  double waited_for_pauses = 0;

  [[nodiscard]] double waited_seconds() const {
    return std::max(waited_for.total(), waited_for_pauses);
  }

  // Time outside any section at the end of a file is a stall if the process never got past it.
  [[nodiscard]] bool counts(const Stall& stall) const {
    return stall.certain || (!is_live && (!ended || stall.seen_in_loop));
  }
  // " on rank 3", or nothing.
  [[nodiscard]] std::string where() const { return name.empty() ? "" : " on " + name; }
  [[nodiscard]] const char* trace_note(std::uint64_t first, std::uint64_t last) const {
    return monitor->has_trace(first, last) ? " Trace saved." : "";
  }
};

using DiagnosedProcesses = std::span<const DiagnosedProcess>;

// A rank that was restarted is a process for each attempt.
inline std::size_t side_by_side(DiagnosedProcesses processes) {
  const auto first_attempts = std::ranges::count(processes, 0U, &DiagnosedProcess::first_step);
  return std::max<std::size_t>(static_cast<std::size_t>(first_attempts), 1);
}

// What several ranks saw of one event is one finding, about the rank where it arose.
std::vector<Finding> slowdown_findings(DiagnosedProcesses processes,
                                       std::span<const Finding> stragglers);
std::vector<Finding> spike_findings(DiagnosedProcesses processes);
std::vector<Finding> stall_findings(DiagnosedProcesses processes);
std::vector<Finding> memory_findings(DiagnosedProcesses processes);
// `snapshot` covers the same steps.
std::vector<Finding> bottleneck_findings(DiagnosedProcesses processes, const Snapshot& snapshot,
                                         std::span<const Finding> stragglers);

// The first four and the stragglers, the most urgent first.
std::vector<Finding> incident_findings(DiagnosedProcesses processes,
                                       std::span<const Finding> stragglers);
// All of them; or, where steps have sections and nothing is wrong, the all clear.
std::vector<Finding> diagnose(DiagnosedProcesses processes, const Snapshot& snapshot,
                              std::span<const Finding> stragglers);

// "Steps are 18% slower since step 4,210.", with its figures.
Finding describe(const Shift& shift, std::uint64_t first_step);

}  // namespace stepwatch::detail
