// The figures of a comparison of two runs, its verdict and its gate.
#include <algorithm>
#include <set>
#include <stepwatch/run_comparison.hpp>

#include "base/lists.hpp"
#include "base/text.hpp"
#include "compare/comparison_findings.hpp"
#include "compare/gate.hpp"
#include "compare/latency_changes.hpp"
#include "compare/line_changes.hpp"
#include "compare/operator_comparison.hpp"
#include "data/require.hpp"

namespace stepwatch {
namespace detail {
namespace {

constexpr double kSameRunsWithin = 0.02;

// Such a section is the steps' work, whatever its name.
bool is_in_most_steps(const Path& path, const StepStats& steps) {
  const auto own = steps.split.find(path);
  return own != steps.split.end() && own->second.calls > steps.count() / 2;
}

std::set<Path> occasional_side_tasks(const Snapshot& baseline, const Snapshot& candidate) {
  std::set<Path> aside;
  for (const Snapshot* snapshot : {&baseline, &candidate}) {
    for (const auto& [path, share] : snapshot->steps.split) {
      if (interrupts_training(stage_of(path))) aside.insert(path);
    }
    for (const auto& [path, stats] : snapshot->sections) {  // those between steps too
      if (is_eval_or_checkpoint(stage_of(path))) aside.insert(path);
    }
  }
  std::erase_if(aside, [&](const Path& path) {
    return is_in_most_steps(path, baseline.steps) || is_in_most_steps(path, candidate.steps);
  });
  return aside;
}

bool share_only_prefill_and_decode_tokens(const Run& baseline, const Run& candidate) {
  const Work& first = baseline.snapshot.steps.steady_or_all().work;
  const Work& second = candidate.snapshot.steps.steady_or_all().work;
  const auto has_them = [](const Work& work) {
    return work.prefill_tokens > 0 || work.decode_tokens > 0;
  };
  const bool share_tokens = first.tokens > 0 && second.tokens > 0;
  return !share_tokens && has_them(first) && has_them(second);
}

void require_steps(const ComparedSide& side, const std::string& why_no_operators) {
  if (side.steps.steps() > 0) return;
  if (side.run.is_trace()) {
    throw Error(std::string("the ") + side.name + ", " + printable(side.run.id) +
                ", marks no steps. " + why_no_operators);
  }
  const std::vector<Damage>& damage = side.run.damage;
  throw Error(std::string("the ") + side.name + ", run " + printable(side.run.id) +
              ", has no steps to compare. " +
              (damage.empty() ? "End each iteration of its loop with step()"
                              : "Its file " + printable(damage.front().file) +
                                    " is damaged: " + damage.front().description));
}

ComparedRun summary_of(const ComparedSide& side) {
  const Run& run = side.run;
  const ThroughputStats& rates = run.snapshot.throughput;
  ComparedRun summary{.id = run.id,
                      .steps = side.steps.steps(),
                      .warmup_steps = side.steps.warmup_steps(),
                      .world_size = std::max<std::uint64_t>(run.ranks.size(), 1),
                      .device = {},
                      .mfu = rates.run.mfu(),
                      .basis = rates.basis,
                      .on_device_timeline = run.snapshot.steps.host.has_value(),
                      .requests = run.snapshot.requests.latency.count()};
  std::set<std::string> devices;
  for (const Process& process : run.processes) {
    if (process.step_count == 0 && process.operator_profiles.empty()) continue;
    if (!process.device.empty()) devices.insert(process.device);
    const auto stated = static_cast<std::uint64_t>(std::max(process.world_size.value_or(1), 1));
    summary.world_size = std::max(summary.world_size, stated);
  }
  summary.device = join(devices, " / ");
  return summary;
}

std::map<Path, TimeChange> changes_by_path(const std::map<Path, MeanEstimate>& before,
                                           const std::map<Path, MeanEstimate>& after) {
  std::map<Path, TimeChange> changes;
  for (const auto& [path, mean] : after) changes[path] = change_between(std::nullopt, mean);
  for (const auto& [path, mean] : before) {
    const auto other = after.find(path);
    changes[path] =
        change_between(mean, other != after.end() ? std::optional(other->second) : std::nullopt);
  }
  return changes;
}

std::vector<SectionChange> section_changes(const SteadySteps& before, const SteadySteps& after,
                                           const std::set<Path>& aside) {
  std::map<Path, SectionChange> by_path;
  for (const auto& [path, change] : changes_by_path(before.split(), after.split()))
    by_path[path].time = change;
  for (const auto& [path, change] : changes_by_path(before.host_sections(), after.host_sections()))
    by_path[path].host = change;
  for (const auto& [path, change] :
       changes_by_path(before.device_sections(), after.device_sections()))
    by_path[path].device = change;

  // A section's place is that of its parent, and then its own among its siblings.
  using Place = std::vector<std::tuple<bool, Seconds, std::string>>;
  std::map<Place, SectionChange> in_order;
  for (auto& [path, section] : by_path) {
    section.path = path;
    Place place;
    Path outer;
    for (const std::string& name : path) {
      outer.push_back(name);
      section.aside = section.aside || aside.contains(outer);
      const auto found = by_path.find(outer);
      const Seconds change = found != by_path.end() ? found->second.time.difference() : Seconds{};
      place.emplace_back(section.aside, -std::chrono::abs(change), name);
    }
    in_order.emplace(std::move(place), section);
  }
  return values_of(in_order);
}

void mark_moved(std::vector<SectionChange>& sections, const Run& baseline, const Run& candidate) {
  const auto names_beside_steps = [](const Run& run) {
    std::set<std::string> names;
    for (const auto& [path, stats] : run.snapshot.sections) {
      if (stats.other_threads.count() + stats.other_processes.count() > 0)
        names.insert(path.back());
    }
    return names;
  };
  const std::set<std::string> before = names_beside_steps(baseline);
  const std::set<std::string> after = names_beside_steps(candidate);
  for (SectionChange& each : sections) {
    each.moved = (!each.time.baseline && before.contains(each.path.back())) ||
                 (!each.time.candidate && after.contains(each.path.back()));
  }
}

Verdict verdict_on(const TimeChange& change) {
  return change.interval ? verdict_of(*change.interval, kSameRunsWithin) : Verdict::inconclusive;
}

RunComparison compare_sides(const ComparedSide& baseline, const ComparedSide& candidate,
                            const std::set<Path>& aside) {
  const SteadySteps& before = baseline.steps;
  const SteadySteps& after = candidate.steps;
  const Comparability definitions = comparability_of(baseline.run, candidate.run);
  const auto per = [&](std::optional<double> Work::* unit) {
    const TimeChange change = change_between(before.per(unit), after.per(unit));
    return change.baseline && change.candidate ? std::optional(change) : std::nullopt;
  };
  RunComparison result;
  result.baseline = summary_of(baseline);
  result.candidate = summary_of(candidate);
  result.per_step = change_between(before.per_step(), after.per_step());
  const std::set<std::string>& incomparable = definitions.incomparable;
  result.incomparable.assign(incomparable.begin(), incomparable.end());
  if (!incomparable.contains("tokens")) result.per_token = per(&Work::tokens);
  if (!incomparable.contains("samples")) result.per_sample = per(&Work::samples);
  if (!incomparable.contains("step")) result.verdict = verdict_on(result.per_unit());
  result.sections = section_changes(before, after, aside);
  mark_moved(result.sections, baseline.run, candidate.run);
  result.unattributed = change_between(before.unattributed(), after.unattributed());
  result.overlap = change_between(before.overlap(), after.overlap());
  // A new section has no noise in the run that lacks it, however short that run is.
  if (!result.per_step.margin) {
    for (SectionChange& section : result.sections) {
      section.time.margin.reset();
      section.host.margin.reset();
      if (section.device) section.device->margin.reset();
    }
  }
  const auto& interval = result.per_step.interval;
  // Time that a definition moved from one section to another would be taken for the cause.
  const bool has_moved = incomparable.contains("step") ||
                         std::ranges::any_of(result.sections, [&](const SectionChange& section) {
                           return !section.aside && incomparable.contains(section.path.back());
                         });
  if (!has_moved && interval && (interval->low > 1 || interval->high < 1) &&
      verdict_on(result.per_step) != Verdict::same)
    result.cause = cause_of_change(result, baseline, candidate);
  compare_code(result, baseline, candidate);
  compare_operators(result, baseline.run, candidate.run);
  result.findings = warnings_about(result, baseline, candidate);
  if (definitions.finding) result.findings.insert(result.findings.begin(), *definitions.finding);
  return result;
}

RunComparison compare_without_steps(const ComparedSide& baseline, const ComparedSide& candidate,
                                    std::vector<LatencyChange> latencies) {
  RunComparison result;
  result.baseline = summary_of(baseline);
  result.candidate = summary_of(candidate);
  result.latencies = std::move(latencies);
  compare_operators(result, baseline.run, candidate.run);
  if (result.has_steps()) {  // nothing else is there to compare
    require_steps(baseline, result.why_no_operators);
    require_steps(candidate, result.why_no_operators);
  }
  result.verdict = verdict_on(result.per_unit());
  result.findings = warnings_about(result, baseline, candidate);
  return result;
}

}  // namespace
}  // namespace detail

std::string_view RunComparison::unit() const noexcept {
  if (!has_steps() && !latencies.empty()) return "request";
  if (per_token) return "token";
  return per_sample ? "sample" : "step";
}

const TimeChange& RunComparison::per_unit() const noexcept {
  const auto median = std::ranges::find(latencies, "latency", &LatencyChange::figure);
  if (!has_steps() && median != latencies.end()) return median->time;
  if (per_token) return *per_token;
  return per_sample ? *per_sample : per_step;
}

std::string_view to_string(Gate gate) noexcept {
  if (gate == Gate::passed) return "passed";
  if (gate == Gate::failed) return "failed";
  if (gate == Gate::not_comparable) return "not_comparable";
  return gate == Gate::inconclusive ? "inconclusive" : "too_few_steps";
}

RunComparison compare_runs(const Run& baseline, const Run& candidate,
                           const RunCompareOptions& options) {
  using namespace detail;
  require_amount("fail_above_percent", options.fail_above_percent);
  const std::set<Path> aside = occasional_side_tasks(baseline.snapshot, candidate.snapshot);
  ComparedSide before{"baseline", baseline, SteadySteps(baseline, options.warmup, aside)};
  ComparedSide after{"candidate", candidate, SteadySteps(candidate, options.warmup, aside)};
  if (share_only_prefill_and_decode_tokens(baseline, candidate)) {
    before.steps.count_prefill_and_decode_tokens();
    after.steps.count_prefill_and_decode_tokens();
  }
  std::vector<LatencyChange> latencies =
      latency_changes(baseline.snapshot.requests, candidate.snapshot.requests);
  RunComparison result;
  if (before.steps.steps() > 0 && after.steps.steps() > 0) {
    result = compare_sides(before, after, aside);
    result.latencies = std::move(latencies);
  } else {
    result = compare_without_steps(before, after, std::move(latencies));
  }
  apply_gates(result, options,
              cancelled_shares(baseline.snapshot.requests, candidate.snapshot.requests));
  return result;
}

}  // namespace stepwatch
