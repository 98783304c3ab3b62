// A run's ranks and its goodput as text.
#pragma once

#include <stepwatch/format.hpp>
#include <string>

#include "data/figure.hpp"
#include "export/text/grid.hpp"

namespace stepwatch::detail {

// With many ranks, only those that are busiest and least busy are listed.
Grid rank_grid(const Run& run, const TableStyle& style);
Grid spread_grid(const Run& run, const TableStyle& style);

// They add up to the wall time. None without steps.
std::vector<FigureValue> goodput_parts(const Run& run);
// Empty, or else it starts with an empty line.
std::string format_goodput(const Run& run, const TableStyle& style);

}  // namespace stepwatch::detail
