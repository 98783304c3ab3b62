#include "export/comparison/comparison_page.hpp"

#include <algorithm>
#include <functional>
#include <set>

#include "base/text.hpp"
#include "base/units.hpp"
#include "compare/comparison_findings.hpp"
#include "compare/latency_changes.hpp"
#include "data/figures.hpp"
#include "data/finding_catalogue.hpp"
#include "data/stacks/hotspots.hpp"
#include "export/text/report_parts.hpp"

namespace stepwatch::detail {
namespace {

constexpr std::string_view kRedefined = "redefined";
constexpr std::size_t kMostChangedSections = 24;
constexpr std::size_t kMostChangedLines = 10;
constexpr double kLeastChangedShare = 0.002;  // of a step

std::string interval_text(const TimeChange& change) {
  if (!change.interval) return "";
  return format_change(change.interval->low) + " to " + format_change(change.interval->high);
}

std::string run_sentence(const ComparedRun& run) {
  std::string text = "run `" + printable(run.id) + "`";
  if (run.requests > 0) text += ", " + counted(run.requests, "request");
  if (run.steps > 0) text += ", " + counted(run.steps, "step");
  if (run.warmup_steps > 0) text += " after " + format_count(run.warmup_steps) + " of warm-up";
  return run.world_size > 1 ? text + ", " + counted(run.world_size, "rank") : text;
}

bool is_incomparable(const RunComparison& comparison, std::string_view figure) {
  return std::ranges::count(comparison.incomparable, figure) > 0;
}

const char* verdict_words(const RunComparison& comparison) {
  const TimeChange& change = comparison.per_unit();
  if (!change.margin)
    return comparison.has_steps() ? "Too few steps to judge" : "Too few requests to judge";
  if (comparison.verdict == Verdict::slower) return "Slower";
  if (comparison.verdict == Verdict::faster) return "Faster";
  if (comparison.verdict == Verdict::same) return "The same";
  if (change.interval && change.interval->low > 1) return "Probably slower";
  return change.interval && change.interval->high < 1 ? "Probably faster" : "No clear change";
}

std::string change_text(const TimeChange& change) {
  return format_change(change.ratio.value_or(1)) +
         (change.interval ? " (95% interval " + interval_text(change) + ")" : "");
}

// Many are compared at once, so that a small change may be chance.
bool is_clear(const LatencyChange& latency, Verdict direction) {
  constexpr double kLeastClearChange = 0.05;
  return latency.time.interval &&
         verdict_of(*latency.time.interval, kLeastClearChange) == direction;
}

bool cancellations_differ(const RunComparison& comparison) {
  const std::string kind = make_finding(kFindings.cancellations_differ, "").kind;
  return std::ranges::count(comparison.findings, kind, &Finding::kind) > 0;
}

// The latency that rose most surely, or else the one that fell.
std::string latency_sentence(const RunComparison& comparison) {
  if (cancellations_differ(comparison)) return " The share of cancelled requests differs.";
  for (const Verdict direction : {Verdict::slower, Verdict::faster}) {
    std::vector<LatencyChange> clear = comparison.latencies;
    std::erase_if(clear, [&](const LatencyChange& latency) {
      return !is_clear(latency, direction) || names_latency("queue", latency);
    });
    if (clear.empty()) continue;
    const bool is_slower = direction == Verdict::slower;
    const LatencyChange& most = *std::ranges::max_element(clear, {}, [&](const auto& latency) {
      return is_slower ? latency.time.interval->low : -latency.time.interval->high;
    });
    return std::string(" Requests are ") + (is_slower ? "slower: " : "faster: ") +
           latency_label(most) + " " + change_text(most.time) + ".";
  }
  return "";
}

std::string verdict_sentence(const RunComparison& comparison) {
  const TimeChange& change = comparison.per_unit();
  if (is_incomparable(comparison, "step"))
    return "Not comparable: the runs define a step's time differently.";
  if (!comparison.has_steps() && comparison.latencies.empty()) {
    if (comparison.baseline.steps == comparison.candidate.steps)
      return "No verdict: neither has steps.";
    return std::string("No verdict: the ") +
           (comparison.baseline.steps == 0 ? "baseline" : "candidate") + " has no steps.";
  }
  const std::string text = verdict_words(comparison);
  const std::string figure = comparison.has_steps() ? "time per " + std::string(comparison.unit())
                                                    : "median end-to-end latency";
  return text + (change.ratio ? ": " + figure + " " + change_text(change) : "") + ".";
}

class ChangeTables {
 public:
  ChangeTables(const RunComparison& comparison, bool unicode, const SectionNamer& name_of)
      : comparison_(comparison),
        name_of_(name_of),
        unicode_(unicode),
        least_(kLeastChangedShare * std::max(comparison.per_step.baseline.value_or(Seconds{}),
                                             comparison.per_step.candidate.value_or(Seconds{}))) {}

  [[nodiscard]] Grid summary() const {
    Grid table = grid_of_ratios("");
    if (!comparison_.has_steps()) return table;
    const auto add = [&](const char* label, const std::optional<TimeChange>& change) {
      if (change) add_ratio(table, label, *change, Ink::plain);
    };
    add("time per step", comparison_.per_step);
    add("time per token", comparison_.per_token);
    add("time per sample", comparison_.per_sample);
    if (comparison_.baseline.mfu && comparison_.candidate.mfu &&
        !is_incomparable(comparison_, "flops")) {
      const Figure& mfu = find_figure(kRateFigures, "mfu");
      table.add_row(
          {mfu.label, mfu.format(comparison_.baseline.mfu), mfu.format(comparison_.candidate.mfu)});
    }
    return table;
  }

  [[nodiscard]] Grid latencies() const {
    Grid table = grid_of_ratios("requests");
    for (const LatencyChange& latency : comparison_.latencies) {
      const Ink unless_slower = is_clear(latency, Verdict::faster) ? Ink::accent : Ink::plain;
      add_ratio(table, latency_label(latency), latency.time,
                is_clear(latency, Verdict::slower) ? Ink::warning : unless_slower);
    }
    return table;
  }

  [[nodiscard]] Grid in_a_step() const {
    Changes changes;
    for (const SectionChange& section : comparison_.sections) {
      if (!section.aside && (section.time.baseline || section.time.candidate))
        changes.emplace_back(&section.path, &section.time);
    }
    Grid table = table_of("per step", changes, true);
    if (changes.empty()) return table;
    add_change(table, "unattributed", comparison_.unattributed);
    if (TimeChange overlap = comparison_.overlap;
        overlap.baseline > Seconds{} || overlap.candidate > Seconds{}) {
      overlap.baseline = -overlap.baseline.value_or(Seconds{});
      overlap.candidate = -overlap.candidate.value_or(Seconds{});
      add_change(table, "overlap", overlap);
    }
    return table;
  }

  // Without a device's timeline it would repeat the step's table.
  [[nodiscard]] Grid on_host() const {
    Changes changes;
    for (const SectionChange& section : comparison_.sections) {
      if (has_timeline() && !section.aside && (section.host.baseline || section.host.candidate))
        changes.emplace_back(&section.path, &section.host);
    }
    return table_of("on the host", changes, true);
  }

  // With a device's timeline, only a side stream's time is news.
  [[nodiscard]] Grid on_device() const {
    const auto differs = [&](std::optional<Seconds> device, std::optional<Seconds> time) {
      return device && std::chrono::abs(*device - time.value_or(Seconds{})) > least_;
    };
    Changes changes;
    for (const SectionChange& section : comparison_.sections) {
      if (section.aside || !section.device) continue;
      if (!has_timeline() || differs(section.device->baseline, section.time.baseline) ||
          differs(section.device->candidate, section.time.candidate))
        changes.emplace_back(&section.path, &*section.device);
    }
    std::ranges::stable_sort(changes, std::greater(), size_of);
    return table_of("on the device", changes, false);
  }

  [[nodiscard]] Grid aside() const {
    Changes changes;
    for (const SectionChange& section : comparison_.sections) {
      if (section.aside) changes.emplace_back(&section.path, &section.time);
    }
    return table_of("outside the step time", changes, false);
  }

  [[nodiscard]] Grid lines(std::string_view thread, const std::string& heading) const {
    Grid table = grid_of_changes(heading + ", per " + comparison_.code_unit);
    std::size_t rest = 0;
    for (const LineChange& line : comparison_.code) {
      if (line.thread != thread) continue;
      if (table.rows().size() == kMostChangedLines) {
        ++rest;
        continue;
      }
      Path name{describe_code({.function = line.function, .file = line.file, .line = line.line})};
      if (!line.calls.empty()) name.push_back(line.calls);
      add_row(table, name_of_(name, false), line.time, true, "");
    }
    if (rest > 0) table.add_row({format_count(rest) + " smaller"}, Ink::faint);
    return table;
  }

 private:
  using PathChange = std::pair<const Path*, const TimeChange*>;
  using Changes = std::vector<PathChange>;

  [[nodiscard]] bool has_timeline() const {
    return comparison_.baseline.on_device_timeline || comparison_.candidate.on_device_timeline;
  }
  static Seconds size_of(const PathChange& change) {
    return std::chrono::abs(change.second->difference());
  }
  static bool in_both(const TimeChange& change) { return change.baseline && change.candidate; }
  static std::string percent(const TimeChange& change) {
    return change.ratio ? format_change(*change.ratio) : "";
  }
  [[nodiscard]] std::string time(std::optional<Seconds> value) const {
    return value ? format_time(*value, unicode_) : "-";
  }

  // The largest changes, and then the sections that came or went, or that are large.
  [[nodiscard]] std::set<Path> worth_showing(Changes changes, bool with_parents) const {
    std::erase_if(changes, [&](const PathChange& change) {
      const TimeChange& own = *change.second;
      return in_both(own) && own.baseline < least_ && own.candidate < least_;
    });
    std::ranges::stable_sort(changes, std::greater(), [&](const PathChange& change) {
      return in_both(*change.second) ? size_of(change) : std::max(size_of(change), least_);
    });
    std::set<Path> shown;
    for (const PathChange& change : changes) {
      if (shown.size() >= kMostChangedSections) break;
      Path path = *change.first;
      while (!path.empty() && shown.insert(path).second && with_parents) path.pop_back();
    }
    return shown;
  }

  static Grid grid_of_ratios(const std::string& heading) {
    return Grid({{.heading = heading, .left = true},
                 {.heading = "baseline"},
                 {.heading = "candidate"},
                 {.heading = "change"},
                 {.heading = "95% interval", .drop_order = 1}});
  }

  void add_ratio(Grid& table, const std::string& label, const TimeChange& change, Ink ink) const {
    table.add_row({label, time(change.baseline), time(change.candidate), percent(change),
                   interval_text(change)},
                  ink);
  }

  static Grid grid_of_changes(const std::string& heading) {
    return Grid({{.heading = heading, .left = true},
                 {.heading = "baseline"},
                 {.heading = "candidate"},
                 {.heading = "change"},
                 {.heading = "noise", .drop_order = 1},
                 {.heading = "", .drop_order = 2}});
  }

  [[nodiscard]] std::string_view remark_on(const Path& path, const TimeChange& change) const {
    if (is_incomparable(comparison_, path.back())) return kRedefined;
    const auto own = std::ranges::find(comparison_.sections, path, &SectionChange::path);
    return !in_both(change) && own != comparison_.sections.end() && own->moved ? "moved" : "";
  }

  [[nodiscard]] Grid table_of(const char* heading, const Changes& changes, bool is_tree) const {
    Grid table = grid_of_changes(heading);
    const std::set<Path> shown = worth_showing(changes, is_tree);
    for (const auto& [path, change] : changes) {
      if (shown.contains(*path))
        add_change(table, name_of_(*path, is_tree), *change, remark_on(*path, *change));
    }
    if (const std::size_t rest = changes.size() - table.rows().size(); rest > 0)
      table.add_row({format_count(rest) + " smaller"}, Ink::faint);
    return table;
  }

  void add_change(Grid& table, const std::string& name, const TimeChange& change,
                  std::string_view remark = "") const {
    const Seconds size = std::chrono::abs(rounded_difference(change));
    const bool stands_out =
        remark != kRedefined && change.margin && size > *change.margin && size >= least_;
    add_row(table, name, change, stands_out, remark);
  }

  static Seconds rounded_difference(const TimeChange& change) {
    return std::chrono::round<std::chrono::nanoseconds>(change.difference());
  }

  void add_row(Grid& table, const std::string& name, const TimeChange& change, bool stands_out,
               std::string_view remark) const {
    const Seconds difference = rounded_difference(change);
    const Ink direction = difference > Seconds{} ? Ink::warning : Ink::accent;
    std::string note = percent(change);
    if (!in_both(change)) note = change.baseline ? "gone" : "new";
    if (!remark.empty()) note = remark;
    const std::string either_way = unicode_ ? "±" : "+-";
    table.add_row({name, time(change.baseline), time(change.candidate),
                   (difference > Seconds{} ? "+" : "") + time(difference),
                   change.margin ? either_way + time(change.margin) : "", note},
                  stands_out ? direction : Ink::plain);
  }

  const RunComparison& comparison_;
  const SectionNamer& name_of_;
  bool unicode_;
  Seconds least_;
};

std::vector<std::string> basis_notes(const RunComparison& comparison, bool unicode) {
  const auto line = [&](const ComparedRun& run) {
    return run.mfu && run.basis ? "basis: " + basis_text(*run.basis, {.flops = 1}, unicode) : "";
  };
  const std::string first = line(comparison.baseline);
  const std::string second = line(comparison.candidate);
  if (first.empty() || second.empty() || is_incomparable(comparison, "flops")) return {};
  if (first == second) return {"MFU " + first};
  return {"baseline's MFU " + first, "candidate's MFU " + second};
}

std::string code_note(const RunComparison& comparison) {
  const bool in_baseline = comparison.baseline.stack_samples > 0;
  if (in_baseline != (comparison.candidate.stack_samples > 0)) {
    return std::string("Lines of code are not compared, since the ") +
           (in_baseline ? "candidate" : "baseline") + " has no stack samples.";
  }
  const bool were_compared =
      in_baseline && comparison.per_step.margin && !is_incomparable(comparison, "step");
  if (!were_compared || !comparison.code.empty()) return "";
  return "No line of code changed beyond the noise of sampling, in " +
         format_count(comparison.baseline.stack_samples) + " and " +
         counted(comparison.candidate.stack_samples, "stack sample") + ".";
}

// Those that have the gate of the whole.
std::vector<std::string> deciding_figures(const RunComparison& comparison) {
  std::vector<std::string> figures;
  if (comparison.steps_gate == comparison.gate)
    figures.push_back("the time per " + std::string(comparison.unit()));
  std::vector<std::string> latencies;
  for (const LatencyChange& latency : comparison.latencies) {
    if (latency.gate == comparison.gate) latencies.push_back(latency_label(latency));
  }
  constexpr std::size_t kMostNamed = 3;
  if (const std::size_t count = latencies.size(); count > kMostNamed) {
    latencies.resize(kMostNamed - 1);
    latencies.push_back(counted(count - latencies.size(), "other percentile"));
  }
  figures.insert(figures.end(), latencies.begin(), latencies.end());
  return figures;
}

}  // namespace

ComparisonPage page_of(const RunComparison& comparison, const NameStyle& style) {
  const ChangeTables tables(comparison, style.unicode, style.name_of);
  ComparisonPage page{
      .runs = {"baseline: " + run_sentence(comparison.baseline),
               "candidate: " + run_sentence(comparison.candidate)},
      .verdict = verdict_sentence(comparison) + latency_sentence(comparison),
      .causes = {},
      .tables = {tables.summary(), tables.latencies(), tables.in_a_step(), tables.on_host(),
                 tables.on_device(), tables.aside(), tables.lines("stepping", "lines"),
                 tables.lines("worker", "lines in workers"),
                 tables.lines("other", "lines in other threads")},
      .notes = basis_notes(comparison, style.unicode)};
  if (comparison.cause) page.causes.push_back(comparison.cause->message);
  if (std::string note = code_note(comparison); !note.empty())
    page.notes.push_back(std::move(note));
  if (const std::optional<OperatorComparison>& operators = comparison.operators) {
    page.causes.push_back(operators->summary);
    std::ranges::move(operator_change_tables(*operators, style), std::back_inserter(page.tables));
    page.notes.push_back(operators->note);
  }
  if (!comparison.why_no_operators.empty()) page.notes.push_back(comparison.why_no_operators);
  std::erase_if(page.tables, [](const Grid& table) { return table.rows().empty(); });
  return page;
}

std::string gate_sentence(const RunComparison& comparison) {
  if (!comparison.gate) return "";
  const std::string limit = "+" + format_number(comparison.fail_above_percent.value_or(0)) + "%";
  const std::vector<std::string> figures = deciding_figures(comparison);
  const std::string these_are = listed(figures) + (figures.size() > 1 ? " are" : " is");
  const bool is_of_steps = comparison.steps_gate == comparison.gate;
  switch (*comparison.gate) {
    case Gate::passed:
      return "Gate passed: " + these_are + " within the limit of " + limit + ".";
    case Gate::failed:
      if (figures.empty())
        return "Gate failed: the candidate cancels clearly more of its requests.";
      return "Gate failed: " + these_are + " over the limit of " + limit + ", beyond noise.";
    case Gate::inconclusive:
      return "Gate inconclusive, and so not failed: noise leaves open whether " + these_are +
             " over the limit of " + limit +
             (is_of_steps ? ". Run more steps." : ". Send more requests.");
    case Gate::not_comparable:
      return "Gate not applied: the runs define a step's time differently. Record both again in "
             "the "
             "same way, with one version.";
    case Gate::too_few_steps:
      break;
  }
  if (!is_of_steps && !comparison.latencies.empty()) {
    return "Gate not applied: there are too few requests to judge. Each run needs " +
           format_count(kShortestSeries) + ", or 100 for a p99, and a time that is not 0.";
  }
  return "Gate not applied: there are too few steps to judge. Each run needs " +
         format_count(kShortestSeries) + " after its warm-up.";
}

}  // namespace stepwatch::detail
