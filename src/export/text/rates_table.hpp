// A snapshot's throughput as text.
#pragma once

#include <stepwatch/format.hpp>
#include <stepwatch/snapshot.hpp>
#include <string>

#include "data/figure.hpp"
#include "export/text/grid.hpp"

namespace stepwatch::detail {

// The steps' rates, the sections' rates, and the line that says what they rest on. Empty when there
// are no FLOPs or bytes; else it starts with an empty line.
std::string format_rates(const Snapshot& snapshot, const TableStyle& style);

Grid throughput_grid(const Snapshot& snapshot, const TableStyle& style);
Grid metered_grid(const Snapshot& snapshot);

// A column for each rate, between the others; and a row of such a grid.
Grid grid_with_rates(std::vector<Grid::Column> before, const std::vector<Grid::Column>& after);
std::vector<std::string> row_with_rates(std::vector<std::string> before, const Rates& rates,
                                        const std::vector<std::string>& after,
                                        Figures wanted = Figures::all);

// What MFU and MBU are shares of. `declared` tells which of the two peaks matter. If one is
// unknown, a second line says how to give it.
std::string basis_text(const Basis& basis, const Cost& declared, bool unicode);
// Empty without one.
std::string basis_text(const Snapshot& snapshot, bool unicode);
std::string basis_lines(std::string_view text, const TableStyle& style);
std::string flops_note_text(const FlopsNote& note, bool unicode);

}  // namespace stepwatch::detail
