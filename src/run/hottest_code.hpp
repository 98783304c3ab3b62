// The lines of the program on which a run's loop spent most of its time.
#pragma once

#include <span>
#include <stepwatch/run.hpp>

#include "run/read/process_reader.hpp"

namespace stepwatch::detail {

// Sets `run.code` and `run.why_no_stacks`.
void list_code(Run& run, std::span<const ProcessReader* const> readers);

}  // namespace stepwatch::detail
