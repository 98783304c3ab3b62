// Tells the wait for a rank that evaluates or saves for all from a slow network.
#pragma once

#include <span>

#include "analysis/process_reader.hpp"
#include "analysis/subject.hpp"

namespace stepwatch::detail {

// Sets each subject's `waited_for` and `longest_chore_seconds`. The two lists are in one order.
void find_chores(std::span<Subject> subjects, std::span<const ProcessReader* const> readers);

}  // namespace stepwatch::detail
