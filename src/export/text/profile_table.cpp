// A profile as text: its phases and their operations.
#include <algorithm>

#include "base/text.hpp"
#include "base/units.hpp"
#include "data/figures.hpp"
#include "data/steps/step_rows.hpp"
#include "export/text/report_parts.hpp"

namespace stepwatch {
namespace detail {
namespace {

std::string covered_share(const Profile& profile, Seconds total) {
  const double least = profile.covered_at_least / total;
  const double most = std::max(least, std::min(profile.covered_at_most / total, 1.0));
  const std::string text = format_percent(least);
  return text == format_percent(most) ? text : text + " to " + format_percent(most);
}

std::string total_line(const Profile& profile, const TableStyle& style) {
  if (!profile.total) return "profile: no pass was sampled, and no operation has finished\n";
  std::string text = "profile: " + time_cell(profile.total, style);
  if (profile.total_source == TotalSource::operations) {
    text += ", the sum of the operations";
  } else {
    text += profile.total_source == TotalSource::span ? " in the inference span"
                                                      : " in the sampled passes";
    if (*profile.total > Seconds{})
      text += ", " + covered_share(profile, *profile.total) + " of it in operations";
  }
  if (const auto rate = profile.tokens_per_s())
    text += "; " + find_figure(kRateFigures, "tokens_per_s").phrase(*rate, style.unicode);
  if (profile.overhead)
    text += "; overhead " +
            (*profile.overhead < 0.001 ? "under 0.1%" : format_percent(*profile.overhead));
  if (profile.left_out > 0)
    text += "; " + counted(profile.left_out, "call") + " outside that time left out";
  return wrapped(text, style.width);
}

std::string checks_line(const Verdicts& verdicts, const TableStyle& style) {
  std::map<Outcome, std::vector<std::string>> kinds;
  for (const auto& [kind, outcome] : verdicts.checks)
    kinds[outcome].push_back(printable(kind, !style.unicode));
  if (kinds.empty()) return "";
  std::string text =
      counted(kinds[Outcome::passed].size(), "check") + " of these measurements passed";
  if (kinds.contains(Outcome::violated))
    text += "; " + listed(kinds[Outcome::violated]) + " failed";
  if (kinds.contains(Outcome::not_applicable))
    text += "; " + listed(kinds[Outcome::not_applicable]) + " did not apply";
  return wrapped(text, style.width);
}

Grid operation_grid(const std::string& heading, const Phase& phase, const TableStyle& style,
                    const RowLimits& limits) {
  Grid grid({{.heading = heading, .left = true, .longest_name = kLongestName},
             {.heading = "share"},
             {.heading = "", .left = true, .drop_order = 4, .ink = Ink::accent},
             {.heading = "own"},
             {.heading = "total", .drop_order = 6},
             {.heading = "calls"},
             {.heading = "mean"},
             {.heading = "p50", .drop_order = 3},
             {.heading = "p99", .drop_order = 5},
             {.heading = "max", .drop_order = 1},
             {.heading = "", .left = true, .drop_order = 2, .ink = Ink::faint},
             {.heading = "", .left = true, .ink = Ink::faint}});
  const Seconds measured = phase.rates.steps > 0 ? phase.sampled.total() : phase.rates.wall;
  const Seconds whole = std::max(measured, phase.covered());
  const auto share_of = [&](Seconds time) { return whole > Seconds{} ? time / whole : 0; };
  const auto add_sum = [&](const std::string& name, Seconds time) {
    grid.add_row({name, format_percent(share_of(time)), bar(share_of(time), style.unicode),
                  time_cell(time, style)},
                 Ink::faint);
  };
  std::vector<Operation> operations = phase.sorted_by_time();
  const auto is_large = [&](const Operation& one) {
    return share_of(one.own) >= limits.least_share;
  };
  const auto large = static_cast<std::size_t>(std::ranges::count_if(operations, is_large));
  std::size_t left_out = operations.size() - std::min(large, limits.most_rows);
  if (left_out == 1) left_out = 0;
  Seconds folded_time{};
  for (std::size_t count = 0; count < left_out; ++count) {
    folded_time += operations.back().own;
    operations.pop_back();
  }
  for (const Operation& operation : operations) {
    const bool on_device = operation.device.count() > 0;
    const Distribution* times = &operation;
    if (on_device) times = &operation.device;
    const bool holds_others = times->total() - operation.own > Seconds(1e-9);
    const double share = share_of(operation.own);
    grid.add_row({operation.name, format_percent(share), bar(share, style.unicode),
                  time_cell(operation.own, style),
                  holds_others ? time_cell(times->total(), style) : "",
                  format_count(operation.count()), time_cell(times->mean(), style),
                  time_cell(times->percentile(50), style), time_cell(times->percentile(99), style),
                  time_cell(times->max(), style),
                  operation.role != Role::other ? std::string(to_string(operation.role)) : "",
                  on_device ? "device" : ""});
  }
  if (left_out > 0) add_sum(format_count(left_out) + " more", folded_time);
  if (const Seconds rest = whole - phase.covered(); rest > Seconds(1e-9))
    add_sum("unattributed", rest);
  return grid;
}

}  // namespace

std::vector<std::pair<std::string, const Phase*>> phases_of(const Profile& profile) {
  std::vector<std::pair<std::string, const Phase*>> phases{
      {"prefill", &profile.prefill}, {"decode", &profile.decode}, {"forward", &profile.forward}};
  std::erase_if(phases, [](const auto& named) {
    return named.second->operations.empty() && named.second->rates.steps == 0;
  });
  return phases;
}

Grid phase_grid(const Profile& profile, const TableStyle& style) {
  Grid grid = grid_with_rates(
      {{.heading = "phase", .left = true}, {.heading = "time"}, {.heading = "tokens"}},
      {{.heading = "passes"},
       {.heading = "p50", .drop_order = 2},
       {.heading = "sampled"},
       {.heading = "sampled p50", .drop_order = 1}});
  const auto phases = phases_of(profile);
  for (const auto& [name, phase] : phases) {
    const Rates& rates = phase->rates;
    if (phases.size() == 1 && phase == &profile.decode && rates.steps == 0) break;
    const bool sampling = phase->unsampled.count() > 0;
    grid.add_row(row_with_rates(
        {name, time_cell(rates.wall, style),
         find_figure(kWorkFields, "tokens").format(rates.work.tokens)},
        rates,
        {rates.steps > 0 ? format_count(rates.steps) : "",
         time_cell((sampling ? phase->unsampled : phase->sampled).percentile(50), style),
         sampling ? format_count(phase->sampled.count()) : "",
         sampling ? time_cell(phase->sampled.percentile(50), style) : ""}));
  }
  return grid;
}

std::string basis_text(const Profile& profile, bool unicode) {
  Work work;
  for (const auto& [name, phase] : phases_of(profile)) merge(work, phase->rates.work);
  return profile.basis ? basis_text(*profile.basis, {work.flops, work.bytes}, unicode) : "";
}

std::string format_profile_summary(const ProfileReport& report, const TableStyle& style) {
  std::string text = total_line(report, style);
  if (const Grid phases = phase_grid(report, style); !phases.rows().empty())
    text += phases.render(style) + basis_lines(basis_text(report, style.unicode), style) +
            abbreviations_in(phases.render(style), style);
  return text + checks_line(report, style);
}

std::vector<Grid> operation_grids(const Profile& profile, const TableStyle& style,
                                  const RowLimits& limits) {
  std::vector<Grid> grids;
  const auto phases = phases_of(profile);
  for (const auto& [name, phase] : phases) {
    if (!phase->operations.empty())
      grids.push_back(
          operation_grid(phases.size() > 1 ? name : "operation", *phase, style, limits));
  }
  return grids;
}

std::string format_operations(const Profile& profile, const TableStyle& style,
                              const RowLimits& limits) {
  std::string text;
  for (const Grid& grid : operation_grids(profile, style, limits)) text += grid.paragraph(style);
  return text;
}

}  // namespace detail

std::string format_report(const ProfileReport& report, const TableStyle& style) {
  const std::string findings = detail::format_findings(report.violations, style);
  if (!report.is_real_data)
    return "No real data: the profiler is disabled, or has recorded nothing.\n" + findings;
  return detail::format_profile_summary(report, style) + detail::format_operations(report, style) +
         detail::format_layers(report, style) + findings;
}

}  // namespace stepwatch
