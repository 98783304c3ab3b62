// The live view's sparklines of the step time.
#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "base/units.hpp"
#include "export/text/grid.hpp"
#include "export/top/live_view.hpp"

namespace stepwatch::detail {
namespace {

constexpr std::size_t kChartLabelCells = 16;
constexpr std::size_t kChartScaleCells = 13;
constexpr std::size_t kTallestChart = 3;

class Sparkline {
 public:
  // Each of at most `cells` columns is the mean of some consecutive points.
  Sparkline(std::span<const TimelinePoint> points, std::size_t cells) {
    const std::size_t columns = std::min(cells, points.size());
    for (std::size_t column = 0; column < columns; ++column) {
      const std::size_t first = column * points.size() / columns;
      const std::size_t end = (column + 1) * points.size() / columns;
      Seconds time{};
      std::uint64_t steps = 0;
      for (const TimelinePoint& point : points.subspan(first, end - first)) {
        time += point.mean * static_cast<double>(point.steps);
        steps += point.steps;
      }
      means_.push_back(time / static_cast<double>(steps));
      steps_ += steps;
    }
    // A slow first step or one spike would flatten the rest.
    std::vector<Seconds> sorted = means_;
    std::ranges::sort(sorted);
    top_ = std::min(sorted.back(), 2 * sorted[(sorted.size() - 1) * 9 / 10]);
  }

  [[nodiscard]] ScreenLines draw(const char* which, std::size_t rows,
                                 const TableStyle& style) const {
    ScreenLines lines;
    for (std::size_t row = rows; row-- > 0;) {
      std::string label;
      if (row == 0) label = which + format_count(steps_);
      if (row > 0 && row + 1 == rows) label = "step time";
      label.resize(std::max(kChartLabelCells, label.size() + 1), ' ');
      std::string scale;
      if (row == 0) scale = rows == 1 ? " 0 to" : " 0";
      if (row + 1 == rows) scale += " " + format_time(top_, style.unicode);
      lines.push_back(inked(label, Ink::faint, style) + cells_of(row, rows, style) +
                      inked(scale, Ink::faint, style));
    }
    return lines;
  }

 private:
  // Rows count from the bottom.
  [[nodiscard]] std::string cells_of(std::size_t row, std::size_t rows,
                                     const TableStyle& style) const {
    constexpr std::array kBlocks{" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    constexpr std::array kMarks{" ", "_", ".", ":", "-", "=", "+", "*", "#"};
    std::string text;
    std::string plain_run;
    for (const Seconds mean : means_) {
      if (mean > top_ && row + 1 == rows) {
        text += inked(std::exchange(plain_run, {}), Ink::accent, style);
        text += inked(style.unicode ? "▲" : "^", Ink::warning, style);
        continue;
      }
      const double share = top_ > Seconds{} ? std::min(mean / top_, 1.0) : 0;
      const long eighths = std::max(std::lround(share * 8 * static_cast<double>(rows)), 1L);
      const auto level =
          static_cast<std::size_t>(std::clamp(eighths - (8 * static_cast<long>(row)), 0L, 8L));
      plain_run += (style.unicode ? kBlocks : kMarks)[level];
    }
    return text + inked(plain_run, Ink::accent, style);
  }

  std::vector<Seconds> means_;
  std::uint64_t steps_ = 0;
  Seconds top_{};
};

}  // namespace

Panel chart_panel(const JobStatus& job, const TableStyle& style) {
  const std::span<const TimelinePoint> points = job.run.timeline.points;
  if (points.size() < 2 || style.width < kChartLabelCells + kChartScaleCells + 8) return {};
  const std::size_t cells = style.width - kChartLabelCells - kChartScaleCells;
  const bool has_older = points.size() > cells;
  const auto draw = [=](std::size_t rows) {
    const bool with_whole = has_older && rows > 1;
    ScreenLines lines = Sparkline(points.last(std::min(cells, points.size())), cells)
                            .draw(has_older ? "last " : "all ", rows - (with_whole ? 1 : 0), style);
    if (with_whole) lines.push_back(Sparkline(points, cells).draw("all ", 1, style).front());
    return lines;
  };
  return {.least_rows = 1,
          .most_rows = kTallestChart + (has_older ? 1 : 0),
          .draw = draw,
          .urgency = kChartUrgency};
}

}  // namespace stepwatch::detail
