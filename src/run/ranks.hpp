// A run by rank: who belongs to each, who is missing, and how their sections differ.
#pragma once

#include <functional>
#include <stepwatch/run.hpp>
#include <string>
#include <vector>

namespace stepwatch::detail {

// Sets `ranks`, `spread` and, if `whole_folder`, `missing_ranks` from `processes`. `add_steps` adds
// the steps of the process at a place to a rank's.
void sort_into_ranks(Run& run, bool whole_folder,
                     const std::function<void(std::size_t, StepStats&)>& add_steps);

// Whether a later process of its rank took over from it, or from the one that started it.
bool was_restarted(const Run& run, std::size_t place);

// "Ranks 0 and 3", or "Process 4711 and 2 others".
std::string name_processes(const std::vector<const Process*>& processes);

// Missing and restarted ranks.
std::vector<Finding> rank_findings(const Run& run);

}  // namespace stepwatch::detail
