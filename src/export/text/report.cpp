// A saved run as text: who ran, the headline and the answer, and then the tables.
#include <algorithm>
#include <set>
#include <stepwatch/format.hpp>
#include <stepwatch/run.hpp>

#include "base/text.hpp"
#include "base/units.hpp"
#include "export/text/grid.hpp"
#include "export/text/report_parts.hpp"

namespace stepwatch {
namespace {

using detail::Grid;
using detail::Ink;

constexpr std::size_t kMostOpenSections = 20;
constexpr std::size_t kScreenRows = 24;

std::string heading(const Run& run, const TableStyle& style) {
  const auto line = [&](const std::string& text, Ink ink) {
    return inked(detail::shortened(detail::printable(text, !style.unicode), style.width), ink,
                 style) +
           "\n";
  };
  if (run.is_dump()) {
    return line("dumps of torch's flight recorder: " + run.id + ", of " +
                    detail::counted(run.processes.size(), "rank"),
                Ink::faint);
  }
  const Process& first = run.processes.front();
  const std::string command = run.is_trace() ? run.id : detail::short_command(run);
  std::set<std::string> hosts;
  for (const Process& process : run.processes) hosts.insert(process.host);

  std::string where = (run.is_trace() ? "a trace of torch.profiler: " : "run " + run.id + ": ") +
                      detail::format_time(run.snapshot.elapsed, style.unicode) + ", " +
                      detail::counted(run.processes.size(), "process");
  if (run.ranks.size() > 1) where += " of " + detail::counted(run.ranks.size(), "rank");
  if (!first.host.empty())
    where += " on " + (hosts.size() == 1 ? first.host : detail::counted(hosts.size(), "host"));
  if (!first.device.empty()) where += " (" + first.device + ")";
  const bool is_sum = !run.spread.empty();
  return (command.empty() ? "" : line(command, Ink::bold)) + line(where, Ink::faint) +
         (is_sum ? line("Rates, and the tables' counts and totals, are sums over the ranks.",
                        Ink::faint)
                 : "");
}

std::string open_sections(const Run& run, const TableStyle& style) {
  Grid grid({{.heading = "still open at the last write", .left = true},
             {.heading = "for"},
             {.heading = "rank"},
             {.heading = "process"},
             {.heading = "thread"}});
  for (const Process& process : run.processes) {
    const std::string rank = process.rank ? std::to_string(*process.rank) : "";
    for (const OpenSection& open : process.open_sections) {
      std::string name = detail::shortened(detail::printable(open.path, !style.unicode), 60);
      if (open.count > 1) name += " (" + detail::counted(open.count, "call") + ")";
      grid.add_row({name, detail::format_time(open.age, style.unicode), rank,
                    std::to_string(process.pid), std::to_string(open.thread)});
    }
  }
  return (style.all ? grid : grid.capped(kMostOpenSections)).paragraph(style);
}

// What was open comes first, since it is where a job that hangs stands.
std::string tables(const Run& run, const TableStyle& style) {
  const Snapshot& snapshot = run.snapshot;
  const auto limits = detail::RowLimits::of_report(style);
  std::string text = detail::format_collectives(run, style) + open_sections(run, style);
  text += detail::format_sections(snapshot, limits, style);
  text += detail::format_code(run, style);
  text += detail::format_other_tables(snapshot, limits, style);
  if (snapshot.profile) text += detail::format_operations(*snapshot.profile, style, limits);
  text += detail::format_layers(snapshot, style, limits);
  text += detail::rank_grid(run, style).paragraph(style, detail::rank_note(run));
  text += detail::spread_grid(run, style).paragraph(style);
  return text + detail::format_goodput(run, style) + detail::format_operators(run, style);
}

}  // namespace

std::string format_report(const Run& run, const TableStyle& style) {
  std::string text = run.processes.empty() ? "" : heading(run, style);
  const std::string headline = detail::format_headline(run, style);
  const Snapshot& snapshot = run.snapshot;
  const bool is_empty = headline.empty() && snapshot.sections.empty() && !run.operators &&
                        detail::format_other_tables(snapshot, {}, style).empty();
  text += is_empty && !run.is_dump() ? detail::kNothingRecorded : headline;
  if (!is_empty && snapshot.is_automatic && snapshot.steps.count() == 0)
    text += std::string(run.is_trace() ? "The trace marks no steps"
                                       : "No completed step was detected") +
            ", so the checks that need steps did not run.\n";
  const auto used = static_cast<std::size_t>(std::ranges::count(text, '\n'));
  const detail::Answer answer =
      detail::format_answer(run, kScreenRows - std::min(used, kScreenRows), style);
  return text + answer.above + tables(run, style) + answer.below;
}

}  // namespace stepwatch
