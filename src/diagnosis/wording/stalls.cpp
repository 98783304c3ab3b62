// Stalls in words: where each rank and thread was.
#include <algorithm>
#include <array>

#include "base/lists.hpp"
#include "base/sums.hpp"
#include "base/units.hpp"
#include "diagnosis/wording/hangs.hpp"
#include "diagnosis/wording/wording.hpp"

namespace stepwatch::detail {
namespace {

constexpr std::size_t kMostPlaces = 4;

std::string names_of_ranks(const StalledProcesses& ranks) {
  if (ranks.size() == 1)
    return ranks.front().process->name.empty() ? "the process" : ranks.front().process->name;
  return name_ranks(
      to_vector(ranks, [](const auto& one) { return one.process->rank.value_or(0); }));
}

std::string places_of(const StalledProcesses& group, bool is_over) {
  std::map<Path, StalledProcesses> by_place;
  for (const StalledProcess& one : group) by_place[one.stall->section].push_back(one);
  std::vector<StalledProcesses> places = values_of(by_place);
  std::ranges::stable_sort(places, {}, [](const StalledProcesses& ranks) {
    return std::pair(ranks.front().waits(), ranks.size());
  });
  places.resize(std::min(places.size(), kMostPlaces));

  std::vector<std::string> phrases;
  for (const StalledProcesses& ranks : places) {
    const Stall& stall = *ranks.front().stall;
    const std::array<const char*, 4> verbs{" is ", " are ", " was ", " were "};
    phrases.push_back(names_of_ranks(ranks) +
                      verbs[(is_over ? 2 : 0) + (ranks.size() > 1 ? 1 : 0)] +
                      (stall.section.empty() ? "in no section"
                                             : "in " + place_name(stall.section) + " for " +
                                                   format_time(Seconds(stall.section_seconds))));
  }
  return capitalised(listed(phrases)) + ".";
}

std::string threads_of(const StalledProcess& one) {
  if (one.stall->other_threads.empty()) return "";
  const auto phrases = to_vector(one.stall->other_threads, [&](const OpenSpans& span) {
    return std::to_string(span.thread) + " in " +
           place_name(names_of(*one.process->paths, span.path)) + " for " +
           format_time(to_seconds(span.mean_age_ns));
  });
  return " Other threads" + on_process(*one.process) + ": " + listed(phrases) + ".";
}

std::string opening_of(const StalledProcess& lead, double seconds) {
  const std::string time = format_time(Seconds(seconds));
  const std::string step = format_count(lead.step());
  const Stall& stall = *lead.stall;
  if (stall.step == 0 && !stall.ended)
    return "The first step has not ended, and nothing has made progress for " + time + ". ";
  return (stall.ended ? "Step " + step + " stalled for "
                      : "Step " + step + " has not ended after ") +
         time +
         (stall.usual_seconds > 0
              ? "; a step usually takes " + format_time(Seconds(stall.usual_seconds))
              : "") +
         ". ";
}

std::string reason_of(const ExplainedStall& stall) {
  const DiagnosedProcess* absent = stall.absent;
  if (stall.type == &kFindings.stopped_process)
    return " All threads" + (absent != nullptr ? on_process(*absent) : "") +
           " stood still, so that code is not to blame.";
  if (absent != nullptr) {
    return " " + capitalised(absent->name) + (absent->ended ? " ended " : " stopped writing ") +
           format_time(Seconds(absent->silent_seconds)) + " before the others.";
  }
  if (stall.type == &kFindings.all_ranks_wait)
    return " All ranks are in a collective, so no rank stands out.";
  if (stall.type != &kFindings.waiting_rank) return "";
  const auto& collectives = stall.lead.process->collectives;
  const auto head = collectives && !stall.lead.stall->ended ? oldest_unfinished(collectives->groups)
                                                            : std::nullopt;
  return " It waits for another rank" + (head ? ", in " + describe(*head) : "") + ".";
}

void add_figures_of_stall(Finding& finding, const ExplainedStall& stall) {
  finding.evidence["stalled_s"] = stall.seconds;
  const StalledProcess& lead = stall.lead;
  if (lead.stall == nullptr) return;
  finding.message += trace_note(*lead.process, lead.stall->step, lead.stall->step);
  finding.onset_step = lead.step();
  if (lead.stall->ended) finding.end_step = lead.step() + 1;
  finding.ratio = ratio(stall.seconds, lead.stall->usual_seconds);
  if (lead.stall->usual_seconds > 0) finding.evidence["usual_s"] = lead.stall->usual_seconds;
}

Finding describe_hang(const ExplainedStall& stall) {
  std::string since_when = "The hang had lasted " + format_time(Seconds(stall.seconds)) + ".";
  if (stall.lead.stall != nullptr) {
    since_when = without_blanks(opening_of(stall.lead, stall.seconds));
  } else if (stall.hang->has_failed) {
    since_when = "The hang ended in an error from the communication backend.";
  }
  Finding finding = describe(*stall.hang, since_when);
  if (stall.is_over) finding.severity = kFindings.stall.mild_severity;
  add_figures_of_stall(finding, stall);
  return finding;
}

}  // namespace

Finding describe(const ExplainedStall& stall) {
  if (stall.hang) return describe_hang(stall);
  const StalledProcess& lead = stall.lead;
  Finding finding =
      make_finding(*stall.type,
                   opening_of(lead, stall.seconds) + places_of(stall.all, stall.is_over) +
                       threads_of(lead) + reason_of(stall),
                   stall.absent != nullptr ? stall.absent->name : "");
  for (const auto& [process, threads] : stall.stacks)
    finding.message += name_stuck_threads(finding, threads, on_process(*process), stall.is_over);
  if (!finding.frames.empty() &&
      (stall.type == &kFindings.stall || stall.type == &kFindings.past_stall)) {
    const bool is_blocked = stall.stacks.front().second.front().activity == Activity::blocked;
    finding.advice = (is_blocked ? kFindings.past_stall : kFindings.busy_stall).advice;
  }
  if (stall.is_over) finding.severity = stall.type->mild_severity;
  add_figures_of_stall(finding, stall);
  return blaming(stall.blame, finding);
}

}  // namespace stepwatch::detail
