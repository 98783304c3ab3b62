#include "compare/operator_comparison.hpp"

#include <algorithm>
#include <functional>
#include <map>

#include "base/lists.hpp"
#include "base/sums.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "data/operators/kernel_names.hpp"
#include "operators/operator_changes.hpp"

namespace stepwatch::detail {
namespace {

constexpr double kLeastShareOfOperators = 0.01;
constexpr double kLeastChangeOfSpeed = 0.05;
constexpr std::size_t kMostNamedOperators = 3;

TimeChange plain_change(std::optional<double> before, std::optional<double> after) {
  TimeChange change;
  if (before) change.baseline = Seconds(*before);
  if (after) change.candidate = Seconds(*after);
  change.ratio = ratio(after, before);
  return change;
}

Seconds size_of_change(const TimeChange& change) { return std::chrono::abs(change.difference()); }

// Where no steps are marked, each process's trace counts as one.
OperatorProfile with_steps(const Run& run, OperatorProfile profile) {
  const auto processes = std::ranges::count_if(
      run.processes, [](const Process& each) { return !each.operator_profiles.empty(); });
  if (profile.steps == 0) profile.steps = std::max<std::uint64_t>(processes, 1);
  return profile;
}

OperatorProfile kernels_as_operators(const OperatorProfile& profile) {
  return {.steps = profile.steps,
          .operators = to_vector(profile.kernels, [](const KernelStats& each) {
            return OperatorStats{.name = each.name, .count = each.count, .device = each.total};
          })};
}

// With `only_time`, a call's work is not known or not all of its time, and this is said instead.
std::vector<CallsChange> calls_changes(const OperatorChanges& all,
                                       const char* only_time = nullptr) {
  using Cause = OperatorChange::Cause;
  std::vector<CallsChange> changes;
  for (const OperatorChange& each : all.changes) {
    const auto [before, after] = each.seconds;
    if (before == 0 && after == 0) continue;
    const bool is_unexplained =
        only_time != nullptr && (each.cause == Cause::time || each.cause == Cause::speed);
    changes.push_back(
        {.name = each.name,
         .time = plain_change(each.calls.before > 0 ? std::optional(before) : std::nullopt,
                              each.calls.after > 0 ? std::optional(after) : std::nullopt),
         .baseline_calls = each.calls.before,
         .candidate_calls = each.calls.after,
         .cause = to_string(is_unexplained ? Cause::time : each.cause),
         .explanation = is_unexplained ? only_time : explain(each)});
  }
  std::ranges::stable_sort(changes, std::greater(),
                           [](const CallsChange& each) { return size_of_change(each.time); });
  return changes;
}

DeviceChange device_change(const DeviceActivity& before, const DeviceActivity& after,
                           BeforeAndAfter<double> steps) {
  const auto change = [&](Seconds first, Seconds second) {
    return plain_change(std::max(first.count(), 0.0) / steps.before,
                        std::max(second.count(), 0.0) / steps.after);
  };
  DeviceChange device{
      .busy = change(before.busy, after.busy),
      .exposed_communication = change(before.exposed_communication, after.exposed_communication),
      .idle = change(before.span - before.busy, after.span - after.busy),
      .idle_by_cause = {}};
  std::map<std::string, BeforeAndAfter<Seconds>> causes;
  for (const IdleTime& idle : before.idle) causes[idle.cause].before = idle.time;
  for (const IdleTime& idle : after.idle) causes[idle.cause].after = idle.time;
  for (const auto& [cause, times] : causes)
    device.idle_by_cause[cause] = change(times.before, times.after);
  return device;
}

std::string from_and_to(const TimeChange& change) {
  return "from " + format_time(change.baseline.value_or(Seconds{})) + " to " +
         format_time(change.candidate.value_or(Seconds{}));
}

std::string more_or_less(const TimeChange& change) {
  return format_time(size_of_change(change)) +
         (change.difference() < Seconds{} ? " less" : " more");
}

std::string change_sentence(const CallsChange& each, const std::string& name, const char* where) {
  const std::string size = format_time(size_of_change(each.time)) + where;
  if (!each.time.baseline) return " " + name + " is new, and takes " + size + ".";
  if (!each.time.candidate) return " " + name + " is gone, and took " + size + ".";
  return " " + name + " takes " + more_or_less(each.time) + where + ": " + each.explanation + ".";
}

using Notable = std::vector<const CallsChange*>;

Seconds largest_size(const Notable& notable) {
  return notable.empty() ? Seconds{} : size_of_change(notable.front()->time);
}

// The largest, and the next if they are of a like size.
std::string largest_changes(const Notable& notable, const char* where, bool are_kernels = false) {
  std::string text;
  for (std::size_t at = 0; at < std::min(notable.size(), kMostNamedOperators); ++at) {
    const CallsChange& each = *notable[at];
    if (4 * size_of_change(each.time) < largest_size(notable)) break;
    text += change_sentence(
        each, quoted_name(are_kernels ? plain_kernel_name(each.name) : each.name), where);
  }
  return text;
}

std::string device_summary(const OperatorComparison& found, const DeviceChange& device) {
  std::string text = "the device's busy time goes " + from_and_to(device.busy) +
                     ", and its idle time " + from_and_to(device.idle) + ".";
  const NotableChanges notable(found);
  // The kernels of a replayed graph have no operator, and those of a collective none that counts.
  text += 4 * largest_size(notable.on_device) >= largest_size(notable.kernels)
              ? largest_changes(notable.on_device, "")
              : largest_changes(notable.kernels, "", true);
  const Seconds idle = size_of_change(device.idle);
  const Seconds busy = device.busy.baseline.value_or(Seconds{});
  if (idle <= size_of_change(device.busy) / 2 || idle <= kLeastChangeOfSpeed * busy) return text;
  const auto most = std::ranges::max_element(
      device.idle_by_cause, {}, [](const auto& entry) { return size_of_change(entry.second); });
  if (most != device.idle_by_cause.end()) {
    text += " The idle time that is attributed to " + quoted_name(most->first) + " is " +
            more_or_less(most->second) + ".";
  }
  if (4 * largest_size(notable.on_host) >= idle)
    text += largest_changes(notable.on_host, " on the host");
  return text;
}

// `all` has the times that they are small or large beside.
Notable notable_among(const std::vector<CallsChange>& changes,
                      const std::vector<CallsChange>& all) {
  BeforeAndAfter<Seconds> whole;
  for (const CallsChange& each : all) {
    whole.before += each.time.baseline.value_or(Seconds{});
    whole.after += each.time.candidate.value_or(Seconds{});
  }
  Notable notable;
  for (const CallsChange& each : changes) {
    const Seconds size = size_of_change(each.time);
    if (size > kLeastShareOfOperators * std::max(whole.before, whole.after) &&
        size > kLeastChangeOfSpeed * each.time.baseline.value_or(Seconds{}))
      notable.push_back(&each);
  }
  return notable;
}

// Without steps, one trace may simply be of more iterations than the other.
std::string note_on_lengths(const std::vector<CallsChange>& changes) {
  std::vector<double> factors;
  for (const CallsChange& each : changes) {
    if (each.baseline_calls > 0 && each.candidate_calls > 0)
      factors.push_back(each.candidate_calls / each.baseline_calls);
  }
  const double factor = factors.empty() ? 1 : upper_median(factors);
  if (std::max(factor, 1 / factor) < 1.1) return "";
  return std::string("The ") + (factor > 1 ? "candidate" : "baseline") + " makes most calls " +
         format_factor(std::max(factor, 1 / factor)) +
         " as often, so it may only have been traced for longer. ";
}

std::string summary_of_operators(const OperatorComparison& found, const OperatorChanges& ranked) {
  std::string text =
      found.per_step ? "In a profiled step, "
                     : note_on_lengths(found.device ? found.kernels : found.on_host) + "In total, ";
  text += found.device
              ? device_summary(found, *found.device)
              : "the operators' time goes " +
                    from_and_to(plain_change(ranked.seconds.before, ranked.seconds.after)) + "." +
                    largest_changes(NotableChanges(found).on_host, "");
  if (const std::string fallback = describe_fallback(ranked); !fallback.empty())
    text += " " + fallback;
  if (ranked.are_all_slower && ranked.rise() > kLeastChangeOfSpeed * ranked.seconds.before)
    text += " Most operators are slower by a similar factor, which points to the machine.";
  return text;
}

std::string note_on_profiles(const OperatorProfile& before, const OperatorProfile& after) {
  const auto extent = [](const OperatorProfile& profile) {
    return profile.steps > 0 ? counted(profile.steps, "step") : "the whole trace";
  };
  std::string text = "The operator profiles cover " + extent(before) + " in the baseline and " +
                     extent(after) +
                     " in the candidate. Their times have no confidence interval, so a small "
                     "change in speed may be noise.";
  if ((before.steps == 0) != (after.steps == 0))
    text += " The trace that marks no steps is compared with one step of the other.";
  if (!before.note.empty() && before.note == after.note)
    return text + " In both: " + printable(before.note);
  if (!before.note.empty()) text += " In the baseline: " + printable(before.note);
  if (!after.note.empty()) text += " In the candidate: " + printable(after.note);
  return text;
}

OperatorComparison compare_profiles(const OperatorProfile& before, const OperatorProfile& after,
                                    bool per_step) {
  OperatorComparison found;
  found.per_step = per_step;
  OperatorChanges ranked = operator_changes(before, after, false);
  found.on_host = calls_changes(
      ranked, before.device ? "it is called about as often, and may wait for the device" : nullptr);
  if (before.device && after.device) {
    ranked = operator_changes(before, after, true);
    found.on_device = calls_changes(ranked);
    found.kernels = calls_changes(
        operator_changes(kernels_as_operators(before), kernels_as_operators(after), true),
        "it is called about as often");
    found.device =
        device_change(*before.device, *after.device,
                      {static_cast<double>(before.steps), static_cast<double>(after.steps)});
  }
  found.summary = summary_of_operators(found, ranked);
  return found;
}

}  // namespace

void compare_operators(RunComparison& comparison, const Run& baseline, const Run& candidate) {
  const auto only = [](bool is_baseline) {
    return std::string("Operators are not compared, since only the ") +
           (is_baseline ? "baseline" : "candidate");
  };
  if (!baseline.operators || !candidate.operators) {
    if (baseline.operators || candidate.operators)
      comparison.why_no_operators = only(baseline.operators.has_value()) + " was profiled.";
    return;
  }
  const OperatorProfile& before = *baseline.operators;
  const OperatorProfile& after = *candidate.operators;
  if (before.device.has_value() != after.device.has_value()) {
    comparison.why_no_operators =
        only(before.device.has_value()) + " has kernels, and a device's time is not the host's.";
    return;
  }
  const auto is_cut = [](const Run& run, const OperatorProfile& profile) {
    return profile.steps == 0 && run.snapshot.steps.count() > 0;
  };
  if (is_cut(baseline, before) || is_cut(candidate, after)) {
    comparison.why_no_operators =
        "A trace is cut short, so its operators do not cover whole steps.";
    return;
  }
  OperatorComparison found =
      compare_profiles(with_steps(baseline, before), with_steps(candidate, after),
                       before.steps > 0 && after.steps > 0);
  found.note = note_on_profiles(before, after);
  comparison.operators = std::move(found);
}

NotableChanges::NotableChanges(const OperatorComparison& found)
    : on_host(notable_among(found.on_host, found.on_host)),
      on_device(notable_among(found.on_device, found.kernels)),
      kernels(notable_among(found.kernels, found.kernels)) {}

}  // namespace stepwatch::detail
