// The parts of the text reports. `top` and the page are made of the same.
//
// A part that has nothing to show is empty text, or a grid with no rows.
#pragma once

#include <optional>
#include <stepwatch/finding.hpp>
#include <stepwatch/format.hpp>
#include <stepwatch/run.hpp>
#include <string>
#include <utility>
#include <vector>

#include "data/figure.hpp"
#include "export/text/folding.hpp"
#include "export/text/grid.hpp"

namespace stepwatch::detail {

// short_command.cpp
// The command of its first process with steps, on one line: files without their folders, and as
// many arguments as fit a heading. Not yet safe to print.
STEPWATCH_API std::string short_command(const Run& run);

// headline_text.cpp
// The lines above the tables, of all the steps of its window.
std::string format_headline(const Snapshot& snapshot, const TableStyle& style);
// Of its steady steps, if it has any.
std::string format_headline(const Run& run, const TableStyle& style);

// answer.cpp
struct Answer {
  std::string above;  // the tables: what to fix, or else what was checked
  std::string below;  // what did not fit, or matters little
};
// `above` takes at most `rows` lines, unless its first finding needs more.
Answer format_answer(const Run& run, std::size_t rows, const TableStyle& style);

// code_table.cpp
// The hottest lines, or why there are none. It starts with an empty line.
std::string format_code(const Run& run, const TableStyle& style);

// operator_tables.cpp
struct TitledGrid {
  const char* title;  // for the page
  Grid grid;          // a row's help is its whole name, which the run holds
};
std::vector<TitledGrid> operator_grids(const Run& run, const TableStyle& style);
// Which steps those are of, what profiling cost, and what is missing. Not yet safe to print.
std::string operator_sentences(const Run& run, bool unicode);
// It starts with an empty line.
std::string format_operators(const Run& run, const TableStyle& style);
STEPWATCH_API std::string format_operators(const OperatorProfile& profile, const TableStyle& style);

// table.cpp
// The trees of sections.
std::string format_sections(const Snapshot& snapshot, const RowLimits& limits,
                            const TableStyle& style);
// Its rates, requests and counters.
std::string format_other_tables(const Snapshot& snapshot, const RowLimits& limits,
                                const TableStyle& style);
// Everything between a snapshot's title and its findings.
std::string format_figures(const Snapshot& snapshot, std::string_view headline,
                           const TableStyle& style);
inline constexpr const char* kNothingRecorded =
    "Nothing was recorded: no section or step has finished.\n";

Grid request_grid(const RequestStats& requests, const TableStyle& style);
Grid slow_request_grid(const RequestStats& requests, const TableStyle& style);
// Counters, hit rates and gauges.
Grid value_grid(const Snapshot& snapshot);

inline constexpr std::size_t kLongestName = 60;
// Safe to print, and not too long for a table.
std::string shown_name(std::string_view name, const TableStyle& style);
std::string time_cell(std::optional<Seconds> time, const TableStyle& style);
// Ten cells for a share of 1.
std::string bar(double share, bool unicode);

// It starts with an empty line.
std::string format_findings(const std::vector<Finding>& found, const TableStyle& style);

// rates_table.cpp
// The steps' rates, the sections' rates, and the line that says what they rest on. Empty when there
// are no FLOPs or bytes; else it starts with an empty line.
std::string format_rates(const Snapshot& snapshot, const RowLimits& limits,
                         const TableStyle& style);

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
std::string basis_text(const Snapshot& snapshot, bool unicode);
std::string basis_lines(std::string_view text, const TableStyle& style);
// A line that spells out each of MFU, HFU and MBU that the table has.
std::string abbreviations_in(std::string_view table, const TableStyle& style);
std::string flops_note_text(const FlopsNote& note, bool unicode);

// rank_table.cpp
// With many ranks, only those that are busiest and least busy are listed.
Grid rank_grid(const Run& run, const TableStyle& style);
Grid spread_grid(const Run& run, const TableStyle& style);
// Which steps those two are of. Empty when it is all of them.
std::string_view rank_note(const Run& run);

// They add up to the wall time. None without steps.
std::vector<FigureValue> goodput_parts(const Run& run);
// It starts with an empty line.
std::string format_goodput(const Run& run, const TableStyle& style);

// profile_table.cpp
// Those that took place, in the order in which they are shown.
std::vector<std::pair<std::string, const Phase*>> phases_of(const Profile& profile);

// Its total, the rates of its phases, and how the checks came out.
std::string format_profile_summary(const ProfileReport& report, const TableStyle& style);

// It has no rows if it would only repeat the total.
Grid phase_grid(const Profile& profile, const TableStyle& style);
std::string basis_text(const Profile& profile, bool unicode);

// A table for each phase.
std::vector<Grid> operation_grids(const Profile& profile, const TableStyle& style,
                                  const RowLimits& limits = {});
std::string format_operations(const Profile& profile, const TableStyle& style,
                              const RowLimits& limits = {});

// layer_table.cpp
// Each starts with an empty line.
// Nothing unless the run ends in a hang.
std::string format_collectives(const Run& run, const TableStyle& style);

std::string format_layers(const Profile& profile, const TableStyle& style,
                          const RowLimits& limits = {});
// Of its profile, or else of its sections.
std::string format_layers(const Snapshot& snapshot, const TableStyle& style,
                          const RowLimits& limits);

}  // namespace stepwatch::detail
