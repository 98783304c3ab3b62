// A comparison of two runs, for a terminal.
#include <algorithm>

#include "base/text.hpp"
#include "export/comparison/comparison_page.hpp"
#include "export/text/table.hpp"

namespace stepwatch {
namespace detail {
namespace {

std::string change_grid(const ComparisonTable& table, const TableStyle& style) {
  constexpr std::size_t kForFigures = 52;
  const std::size_t for_names = std::max<std::size_t>(style.width, kForFigures + 18) - kForFigures;
  Grid grid(table.columns);
  for (const ComparisonRow& row : table.rows) {
    std::string name = row.label;
    if (!row.section.empty()) {
      name = table.is_tree ? std::string(2 * (row.section.size() - 1), ' ') +
                                 printable(row.section.back(), !style.unicode)
                           : printable(row.section, !style.unicode);
    }
    std::vector<std::string> cells{shortened(name, for_names)};
    cells.insert(cells.end(), row.cells.begin(), row.cells.end());
    grid.add_row(std::move(cells), row.ink);
  }
  return "\n" + grid.render(style);
}

}  // namespace
}  // namespace detail

std::string format_report(const RunComparison& comparison, const TableStyle& style) {
  using detail::Ink;
  const detail::ComparisonPage page = detail::page_of(comparison, style.unicode);
  const auto paragraph = [&](const std::string& words, Ink ink) {
    std::string lines = detail::wrapped(detail::printable(words, !style.unicode), style.width);
    lines.pop_back();
    return detail::inked(lines, ink, style) + "\n";
  };
  std::string text;
  for (const std::string& run : page.runs) text += paragraph(run, Ink::faint);
  text += "\n" + paragraph(page.verdict, page.verdict_ink);
  if (comparison.cause) text += paragraph(comparison.cause->message, Ink::plain);
  for (const detail::ComparisonTable& table : page.tables)
    text += detail::change_grid(table, style);
  if (!page.notes.empty()) text += '\n';
  for (const std::string& note : page.notes) text += paragraph(note, Ink::faint);
  text += detail::format_findings(comparison.findings, style);
  if (!comparison.gate) return text;
  const Ink not_passed = comparison.gate == Gate::failed ? Ink::error : Ink::warning;
  return text + "\n" +
         paragraph(detail::gate_sentence(comparison),
                   comparison.gate == Gate::passed ? Ink::bold : not_passed);
}

}  // namespace stepwatch
