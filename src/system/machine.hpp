// Facts about this process, found without starting any driver.
#pragma once

#include <stepwatch/run.hpp>

#include "base/system_files.hpp"
#include "system/host.hpp"

namespace stepwatch::detail {

// Host, ids, rank, device and command.
Process describe_this_process();

// For a process that learns its rank from its framework. It takes the place of the launcher's
// variables, here and in forked children.
STEPWATCH_API void override_rank(int rank, int world_size) noexcept;
void apply_rank_override(Process& process) noexcept;
// Sets its rank and world size.
void find_rank(Process& process);

}  // namespace stepwatch::detail
