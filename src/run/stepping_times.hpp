// The stepping threads' time in each section, in and outside steps, by the clock of the steps.
#pragma once

#include <vector>

#include "format/run_file.hpp"

namespace stepwatch::detail {

// The statistics of sections are the host's, and so hold its waits for the work of earlier steps.
// On a device's timeline those are taken out, and the work that the host did not wait for is put
// in.
Shares stepping_times(const RunFile& file);

}  // namespace stepwatch::detail
