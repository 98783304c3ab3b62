// A snapshot's throughput as text.
#pragma once

#include <stepwatch/format.hpp>
#include <string>

namespace stepwatch::detail {

// The steps' rates, the sections' rates, and the line that says what they rest on. Empty when there
// are no FLOPs or bytes; else it starts with an empty line.
std::string format_rates(const Snapshot& snapshot, const TableStyle& style);

}  // namespace stepwatch::detail
