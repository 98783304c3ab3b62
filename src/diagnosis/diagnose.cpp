// Has what was detected explained and worded, and then ranked.
#include <algorithm>
#include <functional>

#include "base/lists.hpp"
#include "base/units.hpp"
#include "diagnosis/interruptions.hpp"
#include "diagnosis/pitfalls/pitfalls.hpp"
#include "diagnosis/ranking.hpp"
#include "diagnosis/slow_requests.hpp"
#include "diagnosis/wording/wording.hpp"

namespace stepwatch::detail {
namespace {

constexpr std::size_t kMostStallFindings = 8;
constexpr std::size_t kMostSlowdownFindings = 8;
constexpr std::size_t kMostSpikeFindings = 4;

std::optional<Path> place_of(const Attribution& cause) {
  return cause.singled_out ? std::optional(cause.changes.front().section) : std::nullopt;
}

template <class Explanation>
Diagnosis diagnosis_of(const Explanation& one) {
  return {.finding = describe(one)};
}

Diagnosis diagnosis_of(const ExplainedSlowdown& one) {
  return {.finding = describe(one),
          .place = place_of(one.cause),
          .awaited_rank = one.waits_for_straggler ? one.blame.rank : std::nullopt,
          .is_worth_interrupting = is_worth_interrupting(one)};
}

Diagnosis diagnosis_of(const ExplainedSpikes& one) {
  // That one spike fell in a section does not show that it has the cause of others there.
  const bool has_place = one.group->singled_out && one.group->count > 1;
  return {.finding = describe(one),
          .place = has_place ? std::optional(one.group->cause.section) : std::nullopt,
          .is_worth_interrupting = is_worth_interrupting(one)};
}

Diagnosis diagnosis_of(const ExplainedStraggler& one) {
  return {.finding = describe(one), .place = place_of(one.cause)};
}

template <class Explanation>
std::vector<Diagnosis> describe_all(const std::vector<Explanation>& explanations) {
  return to_vector(explanations, [](const Explanation& one) { return diagnosis_of(one); });
}

void add_all(std::vector<Diagnosis>& found, const std::vector<Diagnosis>& more) {
  found.insert(found.end(), more.begin(), more.end());
}

// Keeps the largest by a figure of their evidence. One that goes on comes before any that is over.
std::vector<Diagnosis> largest_of(std::vector<Diagnosis> found, const char* figure,
                                  std::size_t most, const char* noun,
                                  std::uint64_t count_of_all = 0) {
  std::ranges::stable_sort(found, std::greater(), [figure](const Diagnosis& each) {
    return std::pair(!each.finding.end_step, each.finding.evidence.at(figure));
  });
  if (found.size() <= most) return found;
  const std::uint64_t left_out = std::max<std::uint64_t>(count_of_all, found.size()) - most;
  found.resize(most);
  found.back().finding.message += " Not shown: " + counted(left_out, noun) + ".";
  return found;
}

std::vector<Diagnosis> describe_bottlenecks(const Bottlenecks& bottlenecks) {
  std::vector<Diagnosis> found;
  for (Finding& finding : describe(bottlenecks)) {
    const Bottleneck& one = bottlenecks.found[found.size()];
    Diagnosis& added =
        found.emplace_back(Diagnosis{.finding = std::move(finding), .place = one.blame.section});
    if (is_gap(one.place) || one.type == &kFindings.unattributed) added.place = one.place;
  }
  return found;
}

bool has_impossible_figure(const Snapshot& snapshot) {
  return std::ranges::any_of(findings(snapshot), [](const Finding& each) {
    return each.severity == Severity::error || is_kind_of(kFindings.over_peak, each) ||
           is_kind_of(kFindings.steps_overcovered, each);
  });
}

std::vector<Diagnosis> incidents_of(DiagnosedProcesses processes, const Stragglers& stragglers) {
  std::uint64_t stalls = 0;
  for (const DiagnosedProcess& process : processes)
    stalls = std::max(stalls, process.incidents.ended_stalls);
  std::vector<Diagnosis> found = largest_of(describe_all(explain_stalls(processes)), "stalled_s",
                                            kMostStallFindings, "shorter stall", stalls);
  std::vector<Diagnosis> slowdowns =
      largest_of(describe_all(explain_slowdowns(processes, stragglers)), "lost_s",
                 kMostSlowdownFindings, "smaller slowdown");
  std::ranges::stable_sort(slowdowns, {}, [](const auto& one) { return one.finding.onset_step; });
  add_all(found, slowdowns);
  add_all(found, describe_all(stragglers.found));
  add_all(found, describe_all(explain_memory_growth(processes)));
  add_all(found, largest_of(describe_all(explain_spikes(processes)), "lost_s", kMostSpikeFindings,
                            "smaller spike group"));
  const WholeLoop loop(processes);
  for (Diagnosis& each : found) loop.add_share(each.finding);
  return found;
}

}  // namespace

std::vector<Diagnosis> diagnose_incidents(DiagnosedProcesses processes) {
  return incidents_of(processes, {});
}

std::vector<Finding> diagnose(DiagnosedProcesses processes, const Snapshot& snapshot,
                              const RunTime& time) {
  const Stragglers stragglers = explain_stragglers(processes);
  const WholeLoop loop(processes);
  Bottlenecks bottlenecks = find_bottlenecks(processes, snapshot, stragglers);
  loop.set_parts(bottlenecks);
  std::vector<Diagnosis> all = incidents_of(processes, stragglers);
  add_all(all, describe_bottlenecks(bottlenecks));

  std::vector<Finding> told = to_vector(all, &Diagnosis::finding);
  std::vector<Finding> found = one_for_each_cause(std::move(all));
  add_pitfalls(processes, snapshot, found);
  append(found, diagnose_requests(snapshot.requests));
  append(found, diagnose_time_outside_latencies(snapshot));
  sort_by_gain(found);

  append(told, found);
  const Losses losses = find_losses(time, processes, told);
  const auto is_info = [](const Finding& finding) { return finding.severity == Severity::info; };
  const bool steps_are_clear = bottlenecks.is_conclusive && bottlenecks.found.empty() &&
                               std::ranges::all_of(found, is_info) && !losses.steps_lost_much &&
                               std::ranges::none_of(found, is_slow_tail) &&
                               !has_impossible_figure(snapshot);
  std::optional<Finding> verdict;
  if (steps_are_clear) verdict = all_clear(bottlenecks, processes, snapshot);
  if (!losses.untold.empty()) {
    verdict = describe(losses, verdict);
  } else if (losses.are_large) {
    verdict.reset();
  }
  if (verdict) found.insert(std::ranges::find_if(found, is_info), std::move(*verdict));
  if (snapshot.is_automatic) std::ranges::for_each(found, suit_to_automatic);
  return found;
}

}  // namespace stepwatch::detail
