// The parts of the text table that the report shares.
#pragma once

#include <stepwatch/finding.hpp>
#include <stepwatch/format.hpp>
#include <string>
#include <vector>

namespace stepwatch::detail {

// Everything between the title and the findings.
std::string format_figures(const Snapshot& snapshot, const TableStyle& style);

// Empty when there are none; else it starts with an empty line.
std::string format_findings(const std::vector<Finding>& found, const TableStyle& style);

}  // namespace stepwatch::detail
