// A run's command as headings show it.
#pragma once

#include <stepwatch/detail/api.h>

#include <stepwatch/run.hpp>
#include <string>

namespace stepwatch::detail {

// That of its first process with steps, on one line: files without their folders, and as many
// arguments as fit a heading. Not yet safe to print.
STEPWATCH_API std::string short_command(const Run& run);

}  // namespace stepwatch::detail
