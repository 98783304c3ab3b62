#include "compare/comparison_findings.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <set>
#include <utility>

#include "base/text.hpp"
#include "base/units.hpp"
#include "compare/latency_changes.hpp"
#include "diagnosis/wording/wording.hpp"

namespace stepwatch::detail {
namespace {

constexpr double kWorkTolerance = 0.02;
constexpr double kDriftingPersistence = 0.8;
constexpr double kHarmlessDrift = 0.005;  // the mean's deviation, as a share of it
constexpr double kNotableOffset = 0.25;   // of the step's change
constexpr double kNotableRiseOutsideSteps = 1.5;
constexpr double kNotableShareOutsideSteps = 0.05;  // of the baseline's loop

// Of a section that the steps of only one run have.
const char* arrival_of(const SectionChange& section) {
  if (!section.moved) return section.time.baseline ? " is gone" : " is new";
  return section.time.baseline ? " has moved from the loop to workers or other threads"
                               : " has moved into the loop from workers or other threads";
}

// The top-level section that went furthest the other way, as the old name of a renamed one does.
std::string offset_note(const RunComparison& comparison) {
  const Seconds whole = comparison.per_step.difference();
  const SectionChange* furthest = nullptr;
  double offset = kNotableOffset;
  for (const SectionChange& section : comparison.sections) {
    const double own = -(section.time.difference() / whole);
    if (section.path.size() > 1 || section.aside || own <= offset) continue;
    furthest = &section;
    offset = own;
  }
  if (furthest == nullptr) return "";
  const TimeChange& time = furthest->time;
  const std::string amount = format_time(std::chrono::abs(time.difference()));
  const std::string start = " On the other hand, " + place_name(furthest->path);
  if (!time.baseline) return start + arrival_of(*furthest) + ", and takes " + amount + ".";
  if (!time.candidate) return start + arrival_of(*furthest) + ", and took " + amount + ".";
  return start + " takes " + amount + (whole > Seconds{} ? " less." : " more.");
}

// For the one section that stands out.
std::string arrival_note(const RunComparison& comparison, const Path& path) {
  const auto section = std::ranges::find(comparison.sections, path, &SectionChange::path);
  if (section == comparison.sections.end() || (section->time.baseline && section->time.candidate))
    return "";
  return std::string(" It") + arrival_of(*section) + ".";
}

class ComparisonWarnings {
 public:
  void add(const FindingType& type, std::string message) {
    found_.push_back(make_finding(type, std::move(message)));
  }

  // What only one of the runs states is no difference.
  void add_if_different(const FindingType& type, const std::string& what,
                        const std::string& baseline, const std::string& candidate,
                        const char* consequence) {
    if (baseline == candidate || baseline.empty() || candidate.empty()) return;
    add(type, "The " + what + " differs: `" + printable(baseline) + "` in the baseline, `" +
                  printable(candidate) + "` in the candidate. " + consequence);
  }

  void add_set_up(const ComparedRun& baseline, const ComparedRun& candidate) {
    const Basis first = baseline.basis.value_or(Basis{});
    const Basis second = candidate.basis.value_or(Basis{});
    const char* not_the_code = "A change in speed may not come from the code.";
    add_if_different(kFindings.hardware_differs, "hardware", baseline.device, candidate.device,
                     not_the_code);
    // A run may have been told of a device, or have used the CPU of a machine with a GPU.
    const bool devices_tell = baseline.world_size == candidate.world_size;
    const auto used = [&](const Basis& basis) {
      const bool counts = devices_tell && basis.devices > 1 && !basis.peak.device.empty();
      return (counts ? format_count(basis.devices) + " x " : "") + basis.peak.device;
    };
    if (found_.empty())
      add_if_different(kFindings.hardware_differs, "hardware", used(first), used(second),
                       not_the_code);
    add_if_different(kFindings.world_size_differs, "world size", format_count(baseline.world_size),
                     format_count(candidate.world_size),
                     "Times per token and per sample are the whole job's, not one device's.");
    const char* not_the_mfu = "Their MFUs cannot be compared.";
    add_if_different(kFindings.convention_differs, "FLOP convention", first.convention,
                     second.convention, not_the_mfu);
    if (!first.dtype_assumed || !second.dtype_assumed)
      add_if_different(kFindings.dtype_differs, "dtype", first.peak.dtype, second.peak.dtype,
                       not_the_mfu);
  }

  void add_work(const RunComparison& comparison, const Run& baseline, const Run& candidate) {
    const auto has_tokens = [](const Run& run) { return run.snapshot.steps.work.tokens > 0; };
    const std::string unit(comparison.unit());
    if (!comparison.per_token && has_tokens(baseline) != has_tokens(candidate)) {
      add(kFindings.tokens_in_one_run,
          std::string("Only the ") + (has_tokens(baseline) ? "baseline" : "candidate") +
              " counts tokens, so the verdict is on the time per " + unit + ".");
    }
    const auto& step = comparison.per_step.ratio;
    const auto& each = comparison.per_unit().ratio;
    if (!step || !each || *each <= 0 || std::abs((*step / *each) - 1) <= kWorkTolerance) return;
    add(kFindings.work_differs,
        "The " + unit + "s in a step differ by " + format_change(*step / *each) +
            ". The verdict is on the time per " + unit + ", and the sections are per step.");
  }

  // Of the whole runs, since the only evaluation often follows the last step. A few of them give
  // no useful interval, so only a large rise counts, both in all and for each step.
  void add_time_outside_steps(const Snapshot& baseline, const Snapshot& candidate,
                              const std::set<Path>& aside) {
    const auto steps_of = [](const Snapshot& one) {
      return static_cast<double>(one.steps.count());
    };
    for (const auto& [path, stats] : candidate.sections) {
      if (!is_eval_or_checkpoint(stage_of(path)) || !aside.contains(path)) continue;
      const auto earlier = baseline.sections.find(path);
      const Seconds before =
          earlier != baseline.sections.end() ? earlier->second.stepping_thread.total() : Seconds{};
      const Seconds after = stats.stepping_thread.total();
      const Seconds at_equal_length = after * (steps_of(baseline) / steps_of(candidate));
      if (std::min(after, at_equal_length) <= kNotableRiseOutsideSteps * before ||
          at_equal_length - before < kNotableShareOutsideSteps * (baseline.steps.total() + before))
        continue;
      add(kFindings.slower_outside_steps,
          capitalised(place_name(path)) + " took " + format_time(after) + " in the candidate, " +
              (before > Seconds{} ? "against " + format_time(before) + " in" : "and never ran in") +
              " the baseline. The verdict and the gate leave that time out.");
      found_.back().section = path;
    }
  }

  void add_cancellations(const Run& baseline, const Run& candidate) {
    const CancelledShares shares =
        cancelled_shares(baseline.snapshot.requests, candidate.snapshot.requests);
    if (!shares.differ) return;
    add(kFindings.cancellations_differ,
        "The share of cancelled requests is " + format_percent(shares.baseline) +
            " in the baseline and " + format_percent(shares.candidate) +
            " in the candidate, so their latencies do not cover the same requests.");
  }

  void add_steps(const ComparedSide& side) {
    const SteadySteps& steps = side.steps;
    const std::string whose = std::string("The ") + side.name;
    const MeanEstimate step = steps.per_step().value_or(MeanEstimate{});
    const std::string needed =
        " A confidence interval needs " + counted(kShortestSeries, "step") + " after the warm-up.";
    if (steps.is_all_warmup()) {
      add(kFindings.too_few_steps,
          whose + " ended within its warm-up, so its figures cover only the warm-up: " +
              counted(steps.steps(), "step") + "." + needed);
    } else if (!step.variance) {
      const bool merged = steps.steps() >= kShortestSeries;
      const bool has_warmup = steps.warmup_steps() > 0 || !side.run.is_trace();
      add(kFindings.too_few_steps,
          whose + " has " + counted(steps.steps(), "step") +
              (has_warmup ? " after " + format_count(steps.warmup_steps()) + " of warm-up" : "") +
              (merged ? ", saved only as a few totals." : ".") + needed);
    } else if (step.persistence >= kDriftingPersistence &&
               std::sqrt(*step.variance) > step.mean * kHarmlessDrift) {
      add(kFindings.drift, whose +
                               "'s step time drifts over much of the run, so the confidence "
                               "interval is only approximate.");
    }
    if (steps.settling_steps() > 0) {
      add(kFindings.long_warmup, whose + "'s steps were slower at first, so " +
                                     format_count(steps.warmup_steps()) +
                                     " are left out as warm-up.");
    }
  }

  // The first of each kind that makes a mean untypical or partial.
  void add_own_findings(const ComparedSide& side) {
    std::set<std::string> told;
    for (Finding& finding : findings(side.run)) {
      if (find_kind(finding)->kind.figures == FiguresAre::sound ||
          !told.insert(finding.kind).second)
        continue;
      const std::size_t stop = finding.message.find(". ");  // the run's report has the rest
      if (stop != std::string::npos) finding.message.resize(stop + 1);
      finding.message.insert(0, std::string("In the ") + side.name + ": ");
      found_.push_back(std::move(finding));
    }
  }

  std::vector<Finding> take() {
    std::ranges::stable_sort(found_, std::greater(), &Finding::severity);
    return std::move(found_);
  }

 private:
  std::vector<Finding> found_;
};

}  // namespace

std::string format_change(double ratio) {
  std::string size = format_percent(std::abs(ratio - 1));
  if (size == "0.0%") return size;
  return (ratio < 1 ? "-" : "+") + size;
}

std::optional<Finding> cause_of_change(const RunComparison& comparison,
                                       const ComparedSide& baseline,
                                       const ComparedSide& candidate) {
  if (comparison.sections.empty()) return std::nullopt;
  const Seconds difference = comparison.per_step.difference();
  const bool slower = difference > Seconds{};
  Attribution cause =
      attribute((slower ? baseline : candidate).steps.mean_step(),
                (slower ? candidate : baseline).steps.mean_step(), {.with_side_tasks = true});
  if (!slower) {
    for (SectionRise& change : cause.changes) std::swap(change.before, change.after);
  }
  const std::optional<Path> section = cause.section();
  Finding finding = make_finding(kFindings.cause_of_change,
                                 "A step takes " + format_time(std::chrono::abs(difference)) +
                                     (slower ? " more. " : " less. ") + describe(cause, "") + "." +
                                     (section ? arrival_note(comparison, *section) : "") +
                                     offset_note(comparison));
  finding.section = section;
  finding.ratio = comparison.per_step.ratio;
  return finding;
}

std::vector<Finding> warnings_about(const RunComparison& comparison, const ComparedSide& baseline,
                                    const ComparedSide& candidate) {
  ComparisonWarnings warnings;
  warnings.add_set_up(comparison.baseline, comparison.candidate);
  const auto identity = [](const Process& one) {
    return std::tie(one.host, one.pid, one.started_unix_s);
  };
  if (std::ranges::equal(baseline.run.processes, candidate.run.processes, {}, identity, identity))
    warnings.add(kFindings.same_run, "The baseline and the candidate are one and the same run.");
  warnings.add_cancellations(baseline.run, candidate.run);
  if (comparison.has_steps()) {
    warnings.add_work(comparison, baseline.run, candidate.run);
    warnings.add_time_outside_steps(baseline.run.snapshot, candidate.run.snapshot,
                                    candidate.steps.aside());
  }
  for (const ComparedSide* side : {&baseline, &candidate}) {
    if (comparison.has_steps()) warnings.add_steps(*side);
    warnings.add_own_findings(*side);
  }
  return warnings.take();
}

}  // namespace stepwatch::detail
