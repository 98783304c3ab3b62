// A run's hottest lines as text.
#include <algorithm>

#include "base/text.hpp"
#include "base/units.hpp"
#include "data/stacks/hotspots.hpp"
#include "export/text/report_parts.hpp"

namespace stepwatch::detail {

std::string format_code(const Run& run, const TableStyle& style) {
  constexpr std::size_t kMostLines = 8;
  constexpr double kLeastLineShare = 0.01;
  Grid grid({{.heading = "hottest lines", .left = true, .longest_name = 50},
             {.heading = "share"},
             {.heading = "", .left = true, .drop_order = 1, .ink = Ink::accent},
             {.heading = "section", .left = true, .drop_order = 2, .longest_name = 30}});
  double rest = 1;
  const bool has_sections =
      std::ranges::any_of(run.code, [](const SectionCode& code) { return !code.section.empty(); });
  for (const SectionCode& code : run.code) {
    if (!style.all && (grid.rows().size() == kMostLines || code.share < kLeastLineShare)) break;
    rest -= code.share;
    grid.add_row({describe_code({.function = code.function, .file = code.file, .line = code.line}),
                  format_percent(code.share), bar(code.share, style.unicode),
                  code.section.empty() && has_sections ? "unattributed" : path_text(code.section)});
  }
  if (!grid.rows().empty() && rest >= 0.0005)
    grid.add_row({"other lines", format_percent(rest), bar(rest, style.unicode)}, Ink::faint);
  std::string text = grid.paragraph(style,
                                    "Where the loop's thread spends its time. Each line includes "
                                    "the library code that it calls.");
  if (run.why_no_stacks.empty()) return text;
  return text + (text.empty() ? "\n" : "") +
         wrapped((text.empty() ? "No Python stacks were sampled: "
                               : "The Python stacks are incomplete: ") +
                     printable(run.why_no_stacks, !style.unicode),
                 style.width);
}

}  // namespace stepwatch::detail
