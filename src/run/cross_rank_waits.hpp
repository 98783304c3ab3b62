// Tells the wait for a rank that evaluates or saves for all from a slow network.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "diagnosis/diagnosed_process.hpp"
#include "run/read/process_reader.hpp"

namespace stepwatch::detail {

// Sets each process's waits and `longest_eval_or_checkpoint_s`. The two lists are in one order.
void find_cross_rank_waits(std::span<DiagnosedProcess> processes,
                           std::span<const ProcessReader* const> readers);

// For each process, how long its steady steps waited for what another rank did between steps.
std::vector<std::uint64_t> waits_for_pauses_ns(std::span<const ProcessReader* const> readers);

}  // namespace stepwatch::detail
