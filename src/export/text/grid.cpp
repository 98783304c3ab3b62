#include "export/text/grid.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "base/units.hpp"

namespace stepwatch::detail {
namespace {

constexpr std::size_t kGap = 2;

std::size_t character_width(char32_t character) {
  struct Range {
    char32_t first;
    char32_t last;
    std::size_t width;
  };
  // The first that holds it counts.
  static constexpr std::array<Range, 33> kRanges{{
      {0x0300, 0x036F, 0},   {0x0483, 0x0489, 0}, {0x0591, 0x05BD, 0}, {0x0610, 0x061A, 0},
      {0x064B, 0x065F, 0},   {0x0941, 0x0948, 0}, {0x094D, 0x094D, 0}, {0x0E31, 0x0E31, 0},
      {0x0E34, 0x0E3A, 0},   {0x0E47, 0x0E4E, 0}, {0x1100, 0x115F, 2}, {0x1160, 0x11FF, 0},
      {0x200B, 0x200F, 0},   {0x20D0, 0x20F0, 0}, {0x231A, 0x231B, 2}, {0x23E9, 0x23EC, 2},
      {0x23F0, 0x23F0, 2},   {0x23F3, 0x23F3, 2}, {0x26A1, 0x26A1, 2}, {0x2705, 0x2705, 2},
      {0x2728, 0x2728, 2},   {0x274C, 0x274C, 2}, {0x2B50, 0x2B50, 2}, {0x3099, 0x309A, 0},
      {0x2E80, 0xA4CF, 2},   {0xAC00, 0xD7A3, 2}, {0xF900, 0xFAFF, 2}, {0xFE00, 0xFE0F, 0},
      {0xFE30, 0xFE6F, 2},   {0xFF00, 0xFF60, 2}, {0xFFE0, 0xFFE6, 2}, {0x1F300, 0x1FAFF, 2},
      {0x20000, 0x3FFFD, 2},
  }};
  if (character < kRanges.front().first) return 1;
  for (const Range& range : kRanges) {
    if (character >= range.first && character <= range.last) return range.width;
  }
  return 1;
}

// Removes a character or one of inked()'s codes from the front, and gives its cells.
std::size_t take_cells(std::string_view& text) {
  if (const std::size_t end = text.starts_with("\x1b[") ? text.find('m') : std::string_view::npos;
      end != std::string_view::npos) {
    text.remove_prefix(end + 1);
    return 0;
  }
  return character_width(take_character(text).value_or(U'?'));
}

// The headings, and then the rows with their names made safe and cut.
std::vector<Grid::Row> terminal_rows(const Grid& grid, const TableStyle& style) {
  std::vector<Grid::Row> rows{{.cells = {}, .ink = Ink::faint, .help = ""}};
  for (const Grid::Column& column : grid.columns()) rows.front().cells.push_back(column.heading);
  for (Grid::Row row : grid.rows()) {
    for (std::size_t at = 0; at < grid.columns().size(); ++at) {
      if (const std::size_t most = grid.columns()[at].longest_name; most > 0)
        row.cells[at] = shortened(printable(row.cells[at], !style.unicode), most);
    }
    rows.push_back(std::move(row));
  }
  return rows;
}

// 0 for a column that is left out. The first row has the headings.
std::vector<std::size_t> fitted_widths(const std::vector<Grid::Column>& columns,
                                       const std::vector<Grid::Row>& rows, std::size_t available) {
  std::vector<std::size_t> widths(columns.size());
  std::size_t needed = 0;
  for (std::size_t column = 0; column < columns.size(); ++column) {
    std::size_t& width = widths[column];
    for (std::size_t row = 1; row < rows.size(); ++row) {
      width = std::max(width, display_width(rows[row].cells[column]));
    }
    if (width == 0) continue;
    width = std::max(width, display_width(columns[column].heading));
    needed += width + kGap;
  }
  for (unsigned order = 1; order <= columns.size(); ++order) {
    for (std::size_t column = 0; column < columns.size(); ++column) {
      if (needed > available + kGap && columns[column].drop_order == order && widths[column] > 0) {
        needed -= std::exchange(widths[column], 0) + kGap;
      }
    }
  }
  return widths;
}

}  // namespace

std::string inked(std::string_view text, Ink ink, const TableStyle& style) {
  constexpr std::array<std::string_view, 6> kCodes{"0", "1", "2", "36", "33", "31"};
  if (!style.color || ink == Ink::plain || text.empty()) return std::string(text);
  return std::string("\x1b[")
      .append(kCodes[static_cast<std::size_t>(ink)])
      .append("m")
      .append(text)
      .append("\x1b[0m");
}

std::size_t display_width(std::string_view text) {
  std::size_t width = 0;
  while (!text.empty()) width += take_cells(text);
  return width;
}

std::string shortened(std::string_view text, std::size_t width) {
  if (display_width(text) <= width) return std::string(text);
  std::string_view rest = text;
  for (std::size_t used = 3; used + 1 < width && !rest.empty();) {
    used += character_width(take_character(rest).value_or(U'?'));
  }
  return std::string(text.substr(0, text.size() - rest.size())) + "...";
}

std::string cropped(std::string_view line, std::size_t width) {
  if (display_width(line) <= width) return std::string(line);
  const std::string_view mark = width > 3 ? "..." : "";
  std::string_view rest = line;
  std::size_t kept = 0;
  for (std::size_t used = mark.size() + take_cells(rest); used <= width; used += take_cells(rest))
    kept = line.size() - rest.size();
  const std::string_view start = line.substr(0, kept);
  return std::string(start).append(mark).append(
      start.find('\x1b') != std::string_view::npos ? "\x1b[0m" : "");
}

namespace {

// With its unit, if it is a time.
std::string_view first_word(std::string_view text) {
  const std::size_t end = std::min(text.find(' '), text.size());
  const bool is_number = end > 0 && text[end - 1] >= '0' && text[end - 1] <= '9';
  const std::string_view rest = text.substr(std::min(end + 1, text.size()));
  const std::string_view unit = rest.substr(0, rest.find_first_of(" .,;:)"));
  constexpr std::array<std::string_view, 7> kUnits{"ns", "us", "µs", "ms", "s", "min", "h"};
  const bool is_time = is_number && std::ranges::count(kUnits, unit) != 0;
  return text.substr(0, is_time ? text.find(' ', end + 1) : end);
}

}  // namespace

std::string wrapped(std::string_view text, std::size_t width, std::size_t indent) {
  std::string lines;
  std::size_t used = 0;
  while (!text.empty()) {
    const std::string_view word = first_word(text);
    text.remove_prefix(std::min(word.size() + 1, text.size()));
    if (used > 0) {
      const bool fits = used + 1 + display_width(word) <= width;
      lines += fits ? " " : "\n" + std::string(indent, ' ');
      used = fits ? used + 1 : indent;
    }
    lines += word;
    used += display_width(word);
  }
  return lines + "\n";
}

void Grid::add_row(std::vector<std::string> cells, Ink ink, const char* help) {
  cells.resize(columns_.size());
  rows_.push_back({.cells = std::move(cells), .ink = ink, .help = help});
}

Grid Grid::capped(std::size_t most_rows) const {
  Grid shown = *this;
  if (rows_.size() <= most_rows || rows_.size() - most_rows == 1) return shown;
  shown.rows_.resize(most_rows);
  shown.add_row({format_count(rows_.size() - most_rows) + " more"}, Ink::faint);
  return shown;
}

std::string Grid::render(const TableStyle& style) const {
  const std::vector<Row> rows = terminal_rows(*this, style);
  const std::vector<std::size_t> widths = fitted_widths(columns_, rows, style.width);
  std::string text;
  for (const Row& row : rows) {
    std::size_t owed = 0;  // spaces, written only when something follows them
    for (std::size_t at = 0; at < columns_.size(); ++at) {
      if (widths[at] == 0) continue;
      const Column& column = columns_[at];
      const std::string& cell = row.cells[at];
      const std::size_t padding = widths[at] - display_width(cell);
      if (!column.left) owed += padding;
      if (!cell.empty()) {
        text.append(std::exchange(owed, 0), ' ');
        text += inked(cell, row.ink != Ink::plain ? row.ink : column.ink, style);
      }
      owed += kGap + (column.left ? padding : 0);
    }
    text += '\n';
  }
  return text;
}

std::string Grid::paragraph(const TableStyle& style, std::string_view note) const {
  if (rows_.empty()) return "";
  std::string text = "\n";
  if (!note.empty()) {
    std::string lines = wrapped(note, style.width);
    lines.pop_back();
    text += inked(lines, Ink::faint, style) + "\n";
  }
  return text + render(style);
}

}  // namespace stepwatch::detail
