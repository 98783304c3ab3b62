// A snapshot's throughput as text.
#pragma once

#include <stepwatch/format.hpp>
#include <stepwatch/rates.hpp>
#include <string>

namespace stepwatch::detail {

// The steps' rates, the sections' rates, and the line that says what they rest on. Empty when there
// are no FLOPs or bytes; else it starts with an empty line.
std::string format_rates(const Snapshot& snapshot, const TableStyle& style);

// `declared` tells which of the two peaks matter.
std::string basis_lines(const Basis& basis, const Cost& declared, const TableStyle& style);

// Empty when absent, and a grid leaves an empty column out.
std::string number_cell(std::optional<double> value);
std::string share_cell(std::optional<double> share);

}  // namespace stepwatch::detail
