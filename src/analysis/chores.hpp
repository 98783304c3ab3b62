// Tells the wait for a rank that evaluates or saves for all from a slow network.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "analysis/process_reader.hpp"
#include "analysis/subject.hpp"

namespace stepwatch::detail {

// Sets each subject's waits and `longest_chore_seconds`. The two lists are in one order.
void find_chores(std::span<Subject> subjects, std::span<const ProcessReader* const> readers);

// For each process, how long its steady steps waited for what another rank did between steps.
std::vector<std::uint64_t> waits_for_pauses_ns(std::span<const ProcessReader* const> readers);

}  // namespace stepwatch::detail
