// Facts about this process, found without starting any driver.
#pragma once

#include <stepwatch/run.hpp>
#include <string>
#include <string_view>

#include "device/host.hpp"

namespace stepwatch::detail {

// Host, ids, rank, device and command.
Process describe_this_process();

// Only letters, digits, "-" and "_", and at most 64 of them.
std::string file_name_part(std::string_view text);

// Sorts by time, as in "20260131-094512-3fa9c2".
std::string new_run_id();

}  // namespace stepwatch::detail
