// A process's steps one at a time, for a reader that cannot hold them all.
#pragma once

#include <stepwatch/run.hpp>

#include "format/run_file.hpp"

namespace stepwatch::detail {

// Gives each row in order, numbered through its rank's restarts, and then the rest of the file.
// With `late_device_time` the file is read twice, so that a row has what arrived after it was
// saved.
RunFile stream_steps(const Process& process, bool late_device_time, const RowVisitor& visit);

}  // namespace stepwatch::detail
