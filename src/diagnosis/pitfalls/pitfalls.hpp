// What is known to cost time from the first step on, so that no change in step times shows it.
#pragma once

#include <string>
#include <vector>

#include "diagnosis/diagnosed_process.hpp"

namespace stepwatch::detail {

// Adds those that cost these processes something. Where one of `found` stands for the same loss,
// that one is given the explanation, and any others for that loss are removed.
void add_pitfalls(DiagnosedProcesses processes, const Snapshot& snapshot,
                  std::vector<Finding>& found);
// For announcements, which are only of incidents.
void explain_by_pitfalls(DiagnosedProcesses processes, std::vector<Diagnosis>& incidents);

// Those that could be looked for in this run, such as "threads against cores" and "recompilation".
std::vector<std::string> pitfalls_checked(DiagnosedProcesses processes);

}  // namespace stepwatch::detail
