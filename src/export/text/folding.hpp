// Keeps a table short, with its shares still adding up.
#pragma once

#include <cstddef>
#include <limits>
#include <stepwatch/format.hpp>
#include <vector>

#include "export/breakdown.hpp"

namespace stepwatch::detail {

struct RowLimits {
  double least_share = 0;
  std::size_t most_rows = std::numeric_limits<std::size_t>::max();

  static RowLimits of_report(const TableStyle& style) {
    return style.all ? RowLimits() : RowLimits{.least_share = 0.005, .most_rows = 24};
  }
  // A program that prints its own timings wants to see each, so only their number is limited.
  static RowLimits of_snapshot(const TableStyle& style) {
    return style.all ? RowLimits() : RowLimits{.most_rows = 50};
  }
};

// The rows that are left out under one parent become one row, such as "3 more". A tree that is
// itself too small beside the first is left out.
std::vector<BreakdownRow> folded(const std::vector<BreakdownRow>& roots, const RowLimits& limits);

}  // namespace stepwatch::detail
