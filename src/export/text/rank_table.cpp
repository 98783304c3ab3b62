#include "export/text/rank_table.hpp"

#include <algorithm>
#include <functional>
#include <stepwatch/run.hpp>

#include "base/text.hpp"
#include "base/units.hpp"
#include "export/text/grid.hpp"
#include "export/text/rates_table.hpp"
#include "export/text/table.hpp"
#include "run/goodput.hpp"

namespace stepwatch::detail {
namespace {

constexpr std::size_t kMostRankRows = 8;
constexpr std::size_t kMostSpreadRows = 12;

Seconds in_a_step(const Rank& rank, Seconds total) {
  return total / static_cast<double>(rank.steps.count());
}

Seconds busy_time(const Rank* rank) {
  return in_a_step(*rank, rank->steps.total() - rank->steps.communication().value_or(Seconds{}));
}

}  // namespace

std::string format_ranks(const Run& run, const TableStyle& style) {
  std::vector<const Rank*> ranks;
  for (const Rank& rank : run.ranks) {
    if (rank.steps.count() > 0) ranks.push_back(&rank);
  }
  if (ranks.size() < 2) return "";
  const std::size_t left_out = ranks.size() - std::min(ranks.size(), kMostRankRows);
  if (left_out > 0) {
    std::ranges::stable_sort(ranks, std::greater(), busy_time);
    ranks.erase(ranks.begin() + kMostRankRows - 2, ranks.end() - 2);
  }
  Grid grid({{.heading = "rank", .left = true},
             {.heading = "host", .left = true, .drop_order = 2},
             {.heading = "steps"},
             {.heading = "p50"},
             {.heading = "p99", .drop_order = 1},
             {.heading = "busy"},
             {.heading = "waiting"},
             {.heading = "tokens/s", .drop_order = 4},
             {.heading = "MFU", .drop_order = 5},
             {.heading = "workers", .drop_order = 3}});
  for (const Rank* rank : ranks) {
    if (left_out > 0 && rank == ranks[kMostRankRows - 2])
      grid.add_row({format_count(left_out) + " more"}, Ink::faint);
    const StepStats& steps = rank->steps;
    const std::optional<Seconds> wait = steps.communication();
    grid.add_row({std::to_string(rank->rank),
                  shortened(shown_name(run.processes[rank->attempts.back()].host, style), 24),
                  format_count(steps.count()), time_cell(steps.percentile(50), style),
                  time_cell(steps.percentile(99), style),
                  wait ? time_cell(busy_time(rank), style) : "",
                  wait ? time_cell(in_a_step(*rank, *wait), style) : "",
                  number_cell(steps.tokens_per_s()), share_cell(steps.rates().mfu()),
                  rank->workers.empty() ? "" : format_count(rank->workers.size())});
  }
  return "\n" + grid.render(style);
}

std::string format_spread(const Run& run, const TableStyle& style) {
  std::vector<const std::pair<const Path, Spread>*> rows;
  const Seconds least = run.snapshot.steps.mean().value_or(Seconds{}) / 200;
  for (const auto& entry : run.spread) {
    if (entry.second.most >= least) rows.push_back(&entry);
  }
  if (rows.empty()) return "";
  std::ranges::stable_sort(rows, std::greater(),
                           [](const auto* row) { return row->second.most - row->second.least; });
  rows.resize(std::min(rows.size(), kMostSpreadRows));
  Grid grid({{.heading = "in a step, by rank", .left = true},
             {.heading = "least"},
             {.heading = "median"},
             {.heading = "most"},
             {.heading = "on rank"}});
  for (const auto* row : rows) {
    const Spread& spread = row->second;
    grid.add_row({shortened(printable(row->first, !style.unicode), 40),
                  time_cell(spread.least, style), time_cell(spread.median, style),
                  time_cell(spread.most, style), std::to_string(spread.slowest_rank)});
  }
  return "\n" + grid.render(style);
}

std::string format_goodput(const Run& run, const TableStyle& style) {
  if (!run.goodput || run.goodput->wall <= Seconds{}) return "";
  const Goodput& goodput = *run.goodput;
  std::string text = "goodput: " + format_percent(goodput.share()) + " of " +
                     format_time(goodput.wall, style.unicode);
  const char* separator = "; ";
  const auto add = [&](const char* label, Seconds time) {
    if (time < goodput.wall / 2000) return;
    text.append(std::exchange(separator, ", "))
        .append(label)
        .append(" ")
        .append(format_time(time, style.unicode));
  };
  for (const GoodputPart& part : kGoodputParts) {
    if (part.member != &Goodput::productive && part.member != &Goodput::other)
      add(part.label, goodput.*part.member);
  }
  add("between steps", goodput.between_steps);
  add("shutdown", goodput.shutdown);
  add("other", goodput.other - goodput.between_steps - goodput.shutdown);
  return "\n" + wrapped(text, style.width);
}

}  // namespace stepwatch::detail
