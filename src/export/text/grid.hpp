// Text in aligned columns, for a terminal.
#pragma once

#include <cstddef>
#include <cstdint>
#include <stepwatch/format.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace stepwatch::detail {

enum class Ink : std::uint8_t { plain, bold, faint, accent, warning, error };

std::string inked(std::string_view text, Ink ink, const TableStyle& style);

// Terminal cells, counting two for East Asian characters and emoji and none for combining marks or
// for ink.
std::size_t display_width(std::string_view text);

// Cut to `width` cells, ending in "..." if it was longer.
std::string shortened(std::string_view text, std::size_t width);

// The same for a line that may have ink in it, and for any width.
std::string cropped(std::string_view line, std::size_t width);

// Broken at spaces, with later lines indented by two. Ends in a newline.
std::string wrapped(std::string_view text, std::size_t width);

class Grid {
 public:
  struct Column {
    std::string heading;
    bool left = false;
    unsigned drop_order = 0;  // 1 is the first to go when space is short; 0 always stays
    Ink ink = Ink::plain;
  };

  explicit Grid(std::vector<Column> columns);

  // No cells make an empty line.
  void add_row(std::vector<std::string> cells, Ink ink = Ink::plain);
  // A column with nothing under its heading is left out.
  [[nodiscard]] std::string render(const TableStyle& style) const;

 private:
  struct Row {
    std::vector<std::string> cells;
    Ink ink;
  };

  // 0 for a column that is left out.
  [[nodiscard]] std::vector<std::size_t> fitted_widths(std::size_t available) const;

  std::vector<Column> columns_;
  std::vector<Row> rows_;
};

}  // namespace stepwatch::detail
