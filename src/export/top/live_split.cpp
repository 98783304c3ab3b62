// The live view's table of where the latest steps' time went.
#include <algorithm>
#include <functional>

#include "base/units.hpp"
#include "data/paths.hpp"
#include "data/steps/device_shares.hpp"
#include "export/text/grid.hpp"
#include "export/text/report_parts.hpp"
#include "export/top/live_view.hpp"

namespace stepwatch::detail {
namespace {

constexpr std::size_t kMostSplitRows = 24;

class RecentSplit {
 public:
  RecentSplit(const JobStatus& job, const TableStyle& style)
      : job_(job), style_(style), shows_device_(device_time_differs(whole())) {
    for (const auto& [path, share] : job.recent.split) {
      if (share.calls > 0 || share.time > Seconds{}) by_importance_.push_back(path);
    }
    const Seconds notable = job.recent.all.total / 500;
    std::ranges::stable_sort(by_importance_, std::greater(), [&](const Path& path) {
      const StepShare& share = job.recent.split.at(path);
      return std::pair(path.size() == 1 && share.time >= notable, share.time);
    });
  }

  [[nodiscard]] std::size_t sections() const { return by_importance_.size(); }

  [[nodiscard]] ScreenLines operator()(std::size_t rows) const {
    const std::size_t shown = std::min(sections(), rows - 2);
    const bool is_part = is_whole() && whole().count() < job_.run.snapshot.steps.count();
    std::string heading = is_part
                              ? counted(steps_of_one(), "steady step")
                              : (is_whole() ? "all " : "last ") + counted(steps_of_one(), "step");
    if (shown < sections()) heading += ", top " + format_count(shown);
    Grid grid({{.heading = heading, .left = true},
               {.heading = "share"},
               {.heading = "", .left = true, .drop_order = 2, .ink = Ink::accent},
               {.heading = "per step"},
               {.heading = "host", .drop_order = 3},
               {.heading = "device"},
               {.heading = "whole run", .drop_order = 1, .ink = Ink::faint}});
    add_children({}, shown, grid);
    grid.add_row(cells("unattributed", {.time = job_.recent.all.unattributed, .device = {}},
                       whole().unattributed));
    return lines_of(grid.render(style_));
  }

 private:
  [[nodiscard]] const StepStats& whole() const { return job_.run.snapshot.steps.steady_or_all(); }
  [[nodiscard]] bool is_whole() const { return job_.recent.all.count == whole().count(); }

  // Of one rank; or, without ranks, of one of the processes that step side by side.
  [[nodiscard]] std::uint64_t steps_of_one() const {
    std::uint64_t most = 0;
    for (const auto& [rank, sums] : job_.recent.ranks) most = std::max(most, sums.count);
    const auto processes = std::max<std::uint64_t>(job_.run.snapshot.throughput.now.steps, 1);
    return most > 0 ? most : (job_.recent.all.count + processes - 1) / processes;
  }

  void add_children(const Path& parent, std::size_t shown, Grid& grid) const {
    for (std::size_t at = 0; at < shown; ++at) {
      const Path& path = by_importance_[at];
      if (path.size() != parent.size() + 1 || !is_inside(path, parent)) continue;
      grid.add_row(cells(std::string(2 * parent.size(), ' ') + shown_name(path.back(), style_),
                         job_.recent.split.at(path), whole().split.at(path).time));
      add_children(path, shown, grid);
    }
  }

  [[nodiscard]] std::vector<std::string> cells(const std::string& name, const StepShare& recent,
                                               Seconds in_whole_run) const {
    const unsigned for_figures = whole().host ? 55 : 46;
    const StepSums& all = job_.recent.all;
    const auto each = [&](Seconds time, std::uint64_t steps) {
      return format_time(std::max(time, Seconds{}) / static_cast<double>(steps), style_.unicode);
    };
    const double share = all.total > Seconds{} ? std::max(recent.time / all.total, 0.0) : 0;
    return {shortened(name, std::max(style_.width, for_figures + 14) - for_figures),
            all.total > Seconds{} ? format_percent(share) : "-",
            bar(share, style_.unicode),
            each(recent.time, all.count),
            recent.host ? each(*recent.host, all.count) : "",
            recent.device && shows_device_ ? each(*recent.device, all.count) : "",
            is_whole() ? "" : each(in_whole_run, whole().count())};
  }

  const JobStatus& job_;
  TableStyle style_;
  bool shows_device_;
  std::vector<Path> by_importance_;  // a section comes after those round it
};

}  // namespace

Panel split_panel(const JobStatus& job, const TableStyle& style) {
  const Snapshot& snapshot = job.run.snapshot;
  if (job.recent.all.count == 0)
    return fixed_panel(lines_of(format_figures(snapshot, format_headline(snapshot, style), style)),
                       3, kSplitUrgency);
  RecentSplit split(job, style);
  if (split.sections() == 0) return {};
  const std::size_t most = std::min(split.sections() + 2, kMostSplitRows);
  return {.least_rows = std::min<std::size_t>(most, 4),
          .most_rows = most,
          .draw = std::move(split),
          .urgency = kSplitUrgency};
}

}  // namespace stepwatch::detail
