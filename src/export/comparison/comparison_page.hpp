// What the terminal's and Markdown's forms of a comparison both say.
#pragma once

#include <stepwatch/run_comparison.hpp>
#include <string>
#include <vector>

#include "export/text/grid.hpp"

namespace stepwatch::detail {

struct ComparisonRow {
  Path section;  // empty for a row that is no section, which has a label
  std::string label;
  std::vector<std::string> cells;
  Ink ink = Ink::plain;
};

struct ComparisonTable {
  std::vector<Grid::Column> columns;  // the first is for the names
  std::vector<ComparisonRow> rows;
  bool is_tree = false;  // each section's parent is above it
};

// In the sentences, users' text is printable and may be in backticks.
struct ComparisonPage {
  std::vector<std::string> runs;
  std::string verdict;
  Ink verdict_ink = Ink::plain;
  std::vector<ComparisonTable> tables;
  std::vector<std::string> notes;
};

ComparisonPage page_of(const RunComparison& comparison, bool unicode);

// One sentence. Empty without a gate.
STEPWATCH_API std::string gate_sentence(const RunComparison& comparison);

}  // namespace stepwatch::detail
