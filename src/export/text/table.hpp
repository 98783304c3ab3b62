// The parts of the text table that the report shares.
#pragma once

#include <stepwatch/finding.hpp>
#include <stepwatch/format.hpp>
#include <stepwatch/snapshot.hpp>
#include <string>
#include <vector>

#include "export/text/grid.hpp"

namespace stepwatch::detail {

// Everything between the title and the findings.
std::string format_figures(const Snapshot& snapshot, std::string_view headline,
                           const TableStyle& style);

Grid request_grid(const RequestStats& requests, const TableStyle& style);
// Counters, hit rates and gauges.
Grid value_grid(const Snapshot& snapshot);

inline constexpr std::size_t kLongestName = 60;
// Safe to print, and not too long for a table.
std::string shown_name(std::string_view name, const TableStyle& style);
// Empty when absent.
std::string time_cell(std::optional<Seconds> time, const TableStyle& style);
// Ten cells for a share of 1.
std::string bar(double share, bool unicode);

// Empty when there are none; else it starts with an empty line.
std::string format_findings(const std::vector<Finding>& found, const TableStyle& style);

}  // namespace stepwatch::detail
