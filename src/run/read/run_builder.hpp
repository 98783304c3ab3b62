#pragma once

#include <stepwatch/run.hpp>

#include "run/read/process_reader.hpp"

namespace stepwatch::detail {

// Fills in all of `run` but its ids. Ranks can be missing only from a `whole_folder`.
void build_run(Run& run, std::vector<const ProcessReader*> readers, const JobSteps& job,
               bool whole_folder);

}  // namespace stepwatch::detail
