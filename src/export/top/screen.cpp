#include "export/top/screen.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "export/text/grid.hpp"

namespace stepwatch::detail {
namespace {

std::vector<std::size_t> share_rows(const std::vector<Panel>& panels, std::size_t rows) {
  std::vector<std::size_t> order(panels.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](std::size_t at) { return panels[at].urgency; });
  std::vector<std::size_t> given(panels.size());
  std::size_t left = rows + 1;  // the first has no empty line before it
  for (const std::size_t at : order) {
    if (panels[at].least_rows >= left) continue;
    given[at] = panels[at].least_rows;
    left -= given[at] + 1;
  }
  for (std::size_t before = 0; left > 0 && left != before;) {
    before = left;
    for (const std::size_t at : order) {
      if (left == 0 || given[at] == 0 || given[at] == panels[at].most_rows) continue;
      ++given[at];
      --left;
    }
  }
  return given;
}

}  // namespace

ScreenLines lines_of(std::string_view text) {
  ScreenLines lines;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    if (!line.empty() || !lines.empty()) lines.emplace_back(line);
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  }
  return lines;
}

Panel fixed_panel(ScreenLines lines, std::size_t least_rows, unsigned urgency) {
  const std::size_t most = lines.size();
  return {.least_rows = std::min(least_rows, most),
          .most_rows = most,
          .draw =
              [all = std::move(lines)](std::size_t rows) {
                ScreenLines first = all;
                first.resize(std::min(rows, all.size()));
                return first;
              },
          .urgency = urgency};
}

Panel stacked(std::vector<Panel> panels) {
  std::erase_if(panels, [](const Panel& panel) { return panel.most_rows == 0; });
  Panel whole;
  for (const Panel& panel : panels) {
    whole.most_rows += panel.most_rows + (whole.most_rows > 0 ? 1 : 0);
    if (whole.least_rows > 0 && panel.urgency <= whole.urgency) continue;
    whole.urgency = panel.urgency;
    whole.least_rows = panel.least_rows;
  }
  whole.draw = [parts = std::move(panels)](std::size_t rows) {
    const std::vector<std::size_t> given = share_rows(parts, rows);
    ScreenLines lines;
    for (std::size_t at = 0; at < parts.size(); ++at) {
      if (given[at] == 0) continue;
      if (!lines.empty()) lines.emplace_back();
      for (std::string& line : parts[at].draw(given[at])) lines.push_back(std::move(line));
    }
    return lines;
  };
  return whole;
}

Panel side_by_side(Panel left, Panel right, std::size_t left_width) {
  if (left.most_rows == 0) return right;
  if (right.most_rows == 0) return left;
  Panel both{.least_rows = std::max(left.least_rows, right.least_rows),
             .most_rows = std::max(left.most_rows, right.most_rows),
             .draw = {},
             .urgency = std::max(left.urgency, right.urgency)};
  both.draw = [left = std::move(left), right = std::move(right), left_width](std::size_t rows) {
    ScreenLines lines = left.draw(std::min(rows, left.most_rows));
    const ScreenLines beside = right.draw(std::min(rows, right.most_rows));
    lines.resize(std::max(lines.size(), beside.size()));
    for (std::size_t row = 0; row < beside.size(); ++row) {
      if (beside[row].empty()) continue;
      lines[row] = cropped(lines[row], left_width - 1);
      lines[row].append(left_width - display_width(lines[row]), ' ').append(beside[row]);
    }
    return lines;
  };
  return both;
}

}  // namespace stepwatch::detail
