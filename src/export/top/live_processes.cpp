// The live view's tables of ranks and of open sections.
#include <algorithm>
#include <functional>
#include <map>
#include <set>

#include "base/lists.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "data/figures.hpp"
#include "data/paths.hpp"
#include "export/text/grid.hpp"
#include "export/text/report_parts.hpp"
#include "export/top/live_view.hpp"
#include "run/ranks.hpp"

namespace stepwatch::detail {
namespace {

constexpr std::size_t kMostLiveRanks = 16;
constexpr std::size_t kMostOpenPlaces = 8;

struct LiveRank {
  const Rank* rank;
  const Process* process;
  ProcessState state;
  StepSums recent;

  [[nodiscard]] bool is_lost() const {
    return state == ProcessState::died || state == ProcessState::silent;
  }
  [[nodiscard]] std::optional<Seconds> in_a_step(std::optional<Seconds> time) const {
    if (!time || recent.count == 0) return std::nullopt;
    return *time / static_cast<double>(recent.count);
  }
  [[nodiscard]] std::optional<Seconds> busy() const {
    return in_a_step(recent.total - recent.waiting.value_or(Seconds{}));
  }
};

// Those that are lost or step no more, and then the busiest, for whom the others wait.
void keep_most_notable(std::vector<LiveRank>& ranks, std::size_t count) {
  std::ranges::stable_sort(ranks, std::greater(), [](const LiveRank& one) {
    const auto busy = std::chrono::round<std::chrono::microseconds>(one.busy().value_or(Seconds{}));
    return std::tuple(one.is_lost(), one.recent.count == 0 && one.state != ProcessState::ended,
                      busy);
  });
  ranks.resize(count);
}

ScreenLines draw_ranks(std::vector<LiveRank> ranks, std::size_t rows, const JobStatus& job,
                       const TableStyle& style) {
  const std::size_t all = ranks.size();
  if (all + 1 > rows) keep_most_notable(ranks, rows - 2);
  const RateFigure& rate =
      find_figure(kRateFigures, job.recent.all.work.tokens ? "tokens_per_s" : "samples_per_s");
  Grid grid({{.heading = "rank", .left = true},
             {.heading = "host", .left = true, .drop_order = 2},
             {.heading = "steps"},
             {.heading = "per step"},
             {.heading = "busy", .drop_order = 3},
             {.heading = "waiting", .drop_order = 4},
             {.heading = rate.label, .drop_order = 1},
             {.heading = "", .left = true}});
  for (const LiveRank& one : ranks) {
    const StepSums& recent = one.recent;
    const bool is_unusual = one.state != ProcessState::running && one.state != job.state;
    grid.add_row(
        {std::to_string(one.rank->rank), shortened(shown_name(one.process->host, style), 16),
         format_count(one.rank->steps.count()), time_cell(one.in_a_step(recent.total), style),
         recent.waiting ? time_cell(one.busy(), style) : "",
         time_cell(one.in_a_step(recent.waiting), style),
         rate.format(rate.value({.wall = recent.total, .work = recent.work, .capacity = {}})),
         std::string(is_unusual || one.is_lost() ? to_string(one.state) : "")},
        one.is_lost() ? Ink::error : Ink::plain);
  }
  ScreenLines lines = lines_of(grid.render(style));
  if (ranks.size() < all)
    lines.push_back(
        inked(format_count(all - ranks.size()) + " more, none of them busier", Ink::faint, style));
  return lines;
}

struct OpenPlace {
  Path path;
  Seconds longest{};
  std::uint64_t calls = 0;
  std::set<int> ranks;
};

// The innermost sections of each thread, the longest open first.
std::vector<OpenPlace> open_places(const JobStatus& job) {
  std::map<Path, OpenPlace> by_path;
  for (std::size_t at = 0; at < job.states.size(); ++at) {
    const Process& process = job.run.processes[at];
    // Where a lost rank was tells why it was lost. Where a killed worker was tells nothing.
    const bool is_lost = job.states[at] != ProcessState::running;
    if (process.ended || was_restarted(job.run, at) ||
        (is_lost && process.step_count == 0 && job.run.snapshot.steps.count() > 0))
      continue;
    const std::vector<OpenSection>& open = process.open_sections;
    for (auto one = open.begin(); one != open.end(); ++one) {
      const auto next = std::next(one);
      if (next != open.end() && next->thread == one->thread && is_inside(next->path, one->path))
        continue;
      OpenPlace& place = by_path[one->path];
      place.path = one->path;
      place.longest = std::max(place.longest, one->age);
      place.calls += one->count;
      if (process.rank && job.run.ranks.size() > 1) place.ranks.insert(*process.rank);
    }
  }
  std::vector<OpenPlace> places = values_of(by_path);
  std::ranges::stable_sort(places, std::greater(), &OpenPlace::longest);
  return places;
}

ScreenLines draw_open(const std::vector<OpenPlace>& places, std::size_t rows, bool is_live,
                      const TableStyle& style) {
  const std::size_t shown = std::min(places.size(), rows - 1);
  std::string heading = is_live ? "open now" : "open at the last write";
  if (shown < places.size())
    heading += " (" + format_count(shown) + " of " + format_count(places.size()) + ")";
  Grid grid({{.heading = heading, .left = true},
             {.heading = "for"},
             {.heading = "calls", .drop_order = 1},
             {.heading = "on", .left = true}});
  for (std::size_t at = 0; at < shown; ++at) {
    const OpenPlace& place = places[at];
    const bool has_several = place.calls > std::max<std::size_t>(place.ranks.size(), 1);
    grid.add_row({shortened(printable(place.path, !style.unicode), style.width / 2),
                  format_time(place.longest, style.unicode),
                  has_several ? format_count(place.calls) : "",
                  place.ranks.empty() ? "" : name_ranks({place.ranks.begin(), place.ranks.end()})});
  }
  return lines_of(grid.render(style));
}

}  // namespace

Panel ranks_panel(const JobStatus& job, const TableStyle& style) {
  if (job.run.ranks.size() < 2) return {};
  std::vector<LiveRank> ranks;
  for (const Rank& rank : job.run.ranks) {
    const std::size_t place = rank.attempts.empty() ? rank.workers.front() : rank.attempts.back();
    ranks.push_back({.rank = &rank,
                     .process = &job.run.processes[place],
                     .state = job.states[place],
                     .recent = job.recent.ranks.at(rank.rank)});
  }
  return {.least_rows = 3,
          .most_rows = std::min(ranks.size(), kMostLiveRanks) + 1,
          .draw = [ranks, &job,
                   style](std::size_t rows) { return draw_ranks(ranks, rows, job, style); },
          .urgency = kRanksUrgency};
}

Panel open_panel(const JobStatus& job, const TableStyle& style) {
  const std::vector<OpenPlace> places = open_places(job);
  const bool is_live = job.state == ProcessState::running || job.state == ProcessState::stalled;
  if (places.empty()) {
    // It keeps its place, so that the screen does not jump.
    if (!is_live) return {};
    return fixed_panel({inked("open now", Ink::faint, style), "no section"}, 2, kOpenUrgency);
  }
  return {.least_rows = 2,
          .most_rows = std::min(places.size(), kMostOpenPlaces) + 1,
          .draw = [=](std::size_t rows) { return draw_open(places, rows, is_live, style); },
          .urgency = job.state == ProcessState::running ? kOpenUrgency : kSplitUrgency};
}

}  // namespace stepwatch::detail
