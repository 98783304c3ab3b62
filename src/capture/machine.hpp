// Facts about this process, found without starting any driver.
#pragma once

#include <stepwatch/run.hpp>
#include <string>
#include <string_view>

#include "device/host.hpp"

namespace stepwatch::detail {

// Host, ids, rank, device and command.
Process describe_this_process();

// Takes the place of the launcher's variables, here and in forked children.
void override_rank(int rank, int world_size) noexcept;
void apply_rank_override(Process& process) noexcept;
// Sets its rank and world size.
void find_rank(Process& process);

// Only letters, digits, "-" and "_", and at most 64 of them.
std::string file_name_part(std::string_view text);

// Sorts by time, as in "20260131-094512-3fa9c2".
std::string new_run_id();
// Whether new_run_id() made it, and not a user.
bool is_made_up_id(std::string_view id);

}  // namespace stepwatch::detail
