// Text in aligned columns, for a terminal. The page draws some of the same grids.
#pragma once

#include <cstddef>
#include <cstdint>
#include <stepwatch/format.hpp>
#include <string>
#include <string_view>
#include <utility>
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

// Broken at spaces, with later lines indented. Ends in a newline.
std::string wrapped(std::string_view text, std::size_t width, std::size_t indent = 2);

class Grid {
 public:
  struct Column {
    std::string heading;
    bool left = false;
    unsigned drop_order = 0;  // 1 is the first to go when space is short; 0 always stays
    Ink ink = Ink::plain;
    // If not 0, the cells are users' text, which each output makes printable in its own way.
    std::size_t longest_name = 0;
    const char* help = "";  // for the page
  };
  struct Row {
    std::vector<std::string> cells;
    Ink ink;
    const char* help;
  };

  explicit Grid(std::vector<Column> columns) : columns_(std::move(columns)) {}

  // No cells make an empty line.
  void add_row(std::vector<std::string> cells, Ink ink = Ink::plain, const char* help = "");
  // The first rows, and one that counts the others.
  [[nodiscard]] Grid capped(std::size_t most_rows) const;
  // A column with nothing under its heading is left out.
  [[nodiscard]] std::string render(const TableStyle& style) const;
  // The same after an empty line and any `note`; or nothing, if it has no rows.
  [[nodiscard]] std::string paragraph(const TableStyle& style, std::string_view note = "") const;

  [[nodiscard]] const std::vector<Column>& columns() const { return columns_; }
  [[nodiscard]] const std::vector<Row>& rows() const { return rows_; }

 private:
  std::vector<Column> columns_;
  std::vector<Row> rows_;
};

}  // namespace stepwatch::detail
