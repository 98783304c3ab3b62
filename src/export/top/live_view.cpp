#include "export/top/live_view.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>
#include <utility>

#include "base/text.hpp"
#include "base/units.hpp"
#include "data/figures.hpp"
#include "export/text/grid.hpp"
#include "export/text/report_parts.hpp"

namespace stepwatch::detail {
namespace {

constexpr unsigned kTwoColumnsFrom = 140;
constexpr std::size_t kMostFindingRows = 12;

std::string state_line(const JobStatus& job, const TableStyle& style) {
  constexpr std::array kInks{Ink::accent, Ink::error, Ink::bold, Ink::error, Ink::error};
  std::string state(to_string(job.state));
  const Seconds silence = job.since_last_write;
  const std::string since = silence < Seconds(100)
                                ? format_number(std::floor(silence.count())) + " s"
                                : format_time(silence);
  if (job.state == ProcessState::silent) state += " for " + since;
  if ((job.state == ProcessState::died || job.state == ProcessState::ended) &&
      silence >= Seconds(1))
    state += " " + since + " ago";
  return inked(state, kInks[static_cast<std::size_t>(job.state)], style) + "  " +
         inked(printable(short_command(job.run), !style.unicode), Ink::bold, style);
}

std::string progress_line(const Run& run, const TableStyle& style) {
  std::uint64_t steps = 0;
  std::set<std::string> hosts;
  for (const Process& process : run.processes) {
    steps = std::max(steps, process.first_step + process.step_count);
    hosts.insert(process.host);
  }
  std::string text = (steps > 0 ? counted(steps, "step") : "no step") + " in " +
                     format_time(run.snapshot.elapsed, style.unicode) + ", " +
                     (run.ranks.size() > 1 ? counted(run.ranks.size(), "rank")
                                           : counted(run.processes.size(), "process"));
  if (hosts.size() > 1) text += " on " + counted(hosts.size(), "host");
  text += ", run " + run.id;
  if (hosts.size() == 1 && !hosts.begin()->empty()) text += ", on " + *hosts.begin();
  return inked(printable(text, !style.unicode), Ink::faint, style);
}

// The rates of the run's window, and what its MFU rests on.
ScreenLines rate_lines(const Snapshot& snapshot, const TableStyle& style) {
  const ThroughputStats& stats = snapshot.throughput;
  const bool warms_up = stats.window.steps == 0;
  const Rates& rates = warms_up ? stats.warmup : stats.window;
  if (rates.steps == 0 || stats.now.steps == 0) return {};
  const double steps = static_cast<double>(rates.steps) / static_cast<double>(stats.now.steps);
  std::string text =
      inked(format_time(rates.wall / steps, style.unicode), Ink::bold, style) + " per step   ";
  for (const auto& [figure, value] : measured(kRateFigures, rates, Figures::summary))
    text +=
        inked(figure.format(value, style.unicode), Ink::bold, style) + " " + figure.label + "   ";
  const std::string span = counted(static_cast<std::uint64_t>(std::ceil(steps)), "step");
  ScreenLines lines{text +
                    inked(warms_up ? "warm-up, " + span : "last " + span, Ink::faint, style)};
  if (!stats.basis || (!rates.mfu() && !rates.mbu())) return lines;
  const Cost declared{.flops = rates.mfu(), .bytes = rates.mbu()};
  for (const std::string& line :
       lines_of(basis_lines(basis_text(*stats.basis, declared, style.unicode), style)))
    lines.push_back(inked(line, Ink::faint, style));
  return lines;
}

// A line of gauges and counters, and one of the run's figures.
Panel values_panel(const Run& run, const TableStyle& style) {
  const Snapshot& snapshot = run.snapshot;
  if (snapshot.steps.count() == 0) return {};  // the table of all sections has them
  std::string text;
  const auto add = [&](const std::string& name, const std::string& value) {
    if (display_width(text) > style.width) return;
    text += (text.empty() ? "" : "   ") + inked(shown_name(name, style), Ink::faint, style);
    text += " " + value;
  };
  for (const auto& [name, value] : snapshot.gauges) add(name, format_number(value));
  for (const auto& [name, value] : snapshot.counters) add(name, format_number(value.value()));
  ScreenLines lines = lines_of(std::exchange(text, {}));
  for (const auto& [figure, value] : measured(kRunFigures, run.headline, Figures::summary))
    add(figure.label, figure.format(value, style.unicode));
  if (!text.empty()) lines.push_back(text);
  return fixed_panel(std::move(lines), 1, kValuesUrgency);
}

// Each finding gets a line before any gets a second.
ScreenLines draw_findings(const std::vector<ScreenLines>& all, std::size_t rows,
                          const TableStyle& style) {
  const bool counts_rest = all.size() > rows && rows > 1;
  const std::size_t shown = std::min(all.size(), rows) - (counts_rest ? 1 : 0);
  std::size_t spare = rows - std::min(all.size(), rows);
  ScreenLines lines;
  for (std::size_t at = 0; at < shown; ++at) {
    const ScreenLines& own = all[at];
    const std::size_t extra = std::min(spare, own.size() - 1);
    spare -= extra;
    lines.insert(lines.end(), own.begin(), own.begin() + static_cast<std::ptrdiff_t>(extra + 1));
    if (extra + 1 < own.size()) lines.back() += " " + own[extra + 1].substr(2);  // to be cropped
  }
  if (counts_rest)
    lines.push_back(inked(counted(all.size() - shown, "more finding"), Ink::faint, style));
  return lines;
}

Panel findings_panel(const JobStatus& job, const TableStyle& style) {
  if (job.findings.empty()) return {};
  std::vector<ScreenLines> all;
  std::size_t rows = 0;
  for (const Finding& finding : job.findings)
    rows += all.emplace_back(lines_of(format_findings({finding}, style))).size();
  const bool is_trouble = job.findings.front().severity != Severity::info;
  return {.least_rows = is_trouble ? std::min<std::size_t>(rows, 2) : 1,
          .most_rows = std::min(rows, kMostFindingRows),
          .draw = [all, style](std::size_t given) { return draw_findings(all, given, style); },
          .urgency = is_trouble ? kTroubleUrgency : kNewsUrgency};
}

Panel body_panel(const JobStatus& job, const TableStyle& style) {
  std::vector<Panel> panels{chart_panel(job, style)};
  if (style.width >= kTwoColumnsFrom && job.recent.all.count > 0) {
    TableStyle half = style;
    half.width = (style.width / 2) - 2;
    panels.push_back(side_by_side(split_panel(job, half),
                                  stacked({ranks_panel(job, half), open_panel(job, half)}),
                                  half.width + 4));
  } else {
    panels.insert(panels.end(),
                  {split_panel(job, style), ranks_panel(job, style), open_panel(job, style)});
  }
  for (Panel& panel : code_panels(job, style)) panels.push_back(std::move(panel));
  panels.insert(panels.end(), {values_panel(job.run, style), findings_panel(job, style)});
  return stacked(std::move(panels));
}

ScreenLines job_lines(const JobStatus& job, const TableStyle& style, std::size_t height) {
  ScreenLines lines{state_line(job, style)};
  const ScreenLines rates = rate_lines(job.run.snapshot, style);
  if (height > 1 + rates.size()) lines.push_back(progress_line(job.run, style));
  lines.insert(lines.end(), rates.begin(), rates.end());
  if (height <= lines.size() + 1) return lines;
  const ScreenLines body = body_panel(job, style).draw(height - lines.size() - 1);
  if (!body.empty()) lines.emplace_back();
  lines.insert(lines.end(), body.begin(), body.end());
  return lines;
}

ScreenLines waiting_lines(const LiveJob& job, const TableStyle& style) {
  ScreenLines lines{inked("waiting", Ink::warning, style) + "  for a job to write to " +
                    printable(job.path(), !style.unicode)};
  for (const std::string& line :
       lines_of(wrapped(printable(job.why_absent(), !style.unicode), style.width)))
    lines.push_back(inked(line, Ink::faint, style));
  return lines;
}

}  // namespace

std::string_view to_string(ProcessState state) noexcept {
  constexpr std::array kWords{"running", "stalled", "ended", "silent", "died"};
  return kWords[static_cast<std::size_t>(state)];
}

std::string format_live(const LiveJob& job, const TableStyle& style, unsigned height) {
  const std::optional<JobStatus>& now = job.now();
  ScreenLines lines = now ? job_lines(*now, style, height) : waiting_lines(job, style);
  lines.resize(std::min<std::size_t>(lines.size(), height));
  std::string text;
  for (const std::string& line : lines) text += cropped(line, style.width) + "\n";
  return text;
}

}  // namespace stepwatch::detail
