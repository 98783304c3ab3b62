// Shares a terminal's rows among panels, each of which can make do with fewer than it would like.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace stepwatch::detail {

using ScreenLines = std::vector<std::string>;

struct Panel {
  std::size_t least_rows = 0;
  std::size_t most_rows = 0;  // 0 when it has nothing to show
  std::function<ScreenLines(std::size_t rows)> draw;
  unsigned urgency = 0;  // the highest gets its rows first
};

ScreenLines lines_of(std::string_view text);

// Shows as many of its first lines as there is room for.
Panel fixed_panel(ScreenLines lines, std::size_t least_rows, unsigned urgency);
// One below the other, with an empty line between. What does not fit is left out.
Panel stacked(std::vector<Panel> panels);
Panel side_by_side(Panel left, Panel right, std::size_t left_width);

}  // namespace stepwatch::detail
