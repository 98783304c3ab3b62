// A run's ranks and its goodput as text.
#include <algorithm>
#include <functional>
#include <map>
#include <stepwatch/run.hpp>

#include "base/text.hpp"
#include "base/units.hpp"
#include "data/figures.hpp"
#include "export/text/report_parts.hpp"
#include "run/ranks.hpp"

namespace stepwatch::detail {
namespace {

constexpr std::size_t kMostRankRows = 8;
constexpr std::size_t kMostSpreadRows = 12;

}  // namespace

Grid rank_grid(const Run& run, const TableStyle& style) {
  std::vector<const Rank*> ranks;
  std::map<int, StepSums> sums;
  for (const Rank& rank : run.ranks) {
    if (rank.steps.count() == 0) continue;
    ranks.push_back(&rank);
    sums[rank.rank] = StepSums::of(rank.steps.steady_or_all());
  }
  add_waits_for_last_rank(sums);
  const auto wait_time = [&](const Rank* rank) {
    const StepSums& own = sums.at(rank->rank);
    return own.waiting.value_or(Seconds{}) / static_cast<double>(own.count);
  };
  const auto busy_time = [&](const Rank* rank) {
    const StepSums& own = sums.at(rank->rank);
    return (own.total - own.waiting.value_or(Seconds{})) / static_cast<double>(own.count);
  };
  if (ranks.size() < 2) ranks.clear();
  const std::size_t left_out = style.all ? 0 : ranks.size() - std::min(ranks.size(), kMostRankRows);
  if (left_out > 0) {
    std::ranges::stable_sort(ranks, std::greater(), busy_time);
    ranks.erase(ranks.begin() + kMostRankRows - 2, ranks.end() - 2);
  }
  Grid grid =
      grid_with_rates({{.heading = "rank", .left = true},
                       {.heading = "host", .left = true, .drop_order = 2, .longest_name = 24},
                       {.heading = "steps"},
                       {.heading = "p50"},
                       {.heading = "p99", .drop_order = 1},
                       {.heading = "busy"},
                       {.heading = "waiting"}},
                      {{.heading = "workers", .drop_order = 3}});
  for (const Rank* rank : ranks) {
    if (left_out > 0 && rank == ranks[kMostRankRows - 2])
      grid.add_row({format_count(left_out) + " more"}, Ink::faint);
    const StepStats& steps = rank->steps.steady_or_all();
    const bool waits = steps.communication().has_value();
    grid.add_row(row_with_rates(
        {std::to_string(rank->rank), run.processes[rank->attempts.back()].host,
         format_count(rank->steps.count()), time_cell(steps.percentile(50), style),
         time_cell(steps.percentile(99), style), waits ? time_cell(busy_time(rank), style) : "",
         waits ? time_cell(wait_time(rank), style) : ""},
        steps.rates(), {rank->workers.empty() ? "" : format_count(rank->workers.size())},
        Figures::summary));
  }
  return grid;
}

std::string_view rank_note(const Run& run) {
  const StepStats& steps = run.snapshot.steps;
  const bool is_part = steps.steady_or_all().count() < steps.count();
  return is_part ? "Each rank's times and rates cover its steady steps." : "";
}

Grid spread_grid(const Run& run, const TableStyle& style) {
  std::vector<const std::pair<const Path, Spread>*> rows;
  const Seconds least = run.snapshot.steps.steady_or_all().mean().value_or(Seconds{}) / 200;
  for (const auto& entry : run.spread) {
    if (style.all || entry.second.most >= least) rows.push_back(&entry);
  }
  std::ranges::stable_sort(rows, std::greater(),
                           [](const auto* row) { return row->second.most - row->second.least; });
  const std::size_t left_out = style.all ? 0 : rows.size() - std::min(rows.size(), kMostSpreadRows);
  rows.resize(rows.size() - left_out);
  Grid grid({{.heading = "time per step, by rank", .left = true, .longest_name = 40},
             {.heading = "least"},
             {.heading = "median"},
             {.heading = "most"},
             {.heading = "on rank"}});
  for (const auto* row : rows) {
    const Spread& spread = row->second;
    grid.add_row({path_text(row->first), time_cell(spread.least, style),
                  time_cell(spread.median, style), time_cell(spread.most, style),
                  std::to_string(spread.slowest_rank)});
  }
  if (left_out > 0) grid.add_row({format_count(left_out) + " more"}, Ink::faint);
  return grid;
}

std::vector<FigureValue> goodput_parts(const Run& run) {
  if (!run.goodput || run.goodput->wall <= Seconds{}) return {};
  Goodput goodput = *run.goodput;
  goodput.other -= goodput.between_steps + goodput.shutdown;
  return measured(kGoodputFigures, goodput, Figures::summary);
}

std::string format_goodput(const Run& run, const TableStyle& style) {
  const std::vector<FigureValue> parts = goodput_parts(run);
  if (!run.goodput || parts.empty()) return "";
  const Seconds wall = run.goodput->wall - run.goodput->idle;
  const Figure& share = find_figure(kGoodputFigures, "share");
  std::string text = share.label + (": " + share.format(run.goodput->share())) + " of " +
                     format_time(wall, style.unicode) +
                     (run.goodput->idle > Seconds{} ? " (without the idle time)" : "") +
                     " went to productive steps";
  const char* separator = ". The rest: ";
  for (const auto& [part, seconds] : parts) {
    if (seconds >= wall.count() / 2000 && part.key != std::string_view("productive_s"))
      text += std::exchange(separator, ", ") + part.phrase(seconds, style.unicode);
  }
  return "\n" + wrapped(text, style.width);
}

}  // namespace stepwatch::detail
