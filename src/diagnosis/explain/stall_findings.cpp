// Stalls in words: where each rank and thread was, and which of them the others waited for.
#include <algorithm>
#include <functional>
#include <set>

#include "base/sums.hpp"
#include "base/units.hpp"
#include "diagnosis/diagnosed_process.hpp"

namespace stepwatch::detail {
namespace {

constexpr std::size_t kMostStallFindings = 8;
constexpr std::size_t kMostPlaces = 4;
constexpr double kSilentS = 2.5;  // over two flushes
constexpr std::string_view kRendezvous = "init_process_group";

struct Stalled {
  const DiagnosedProcess* process;
  const Stall* stall;

  [[nodiscard]] std::uint64_t step() const { return process->first_step + stall->step; }
  [[nodiscard]] bool waits() const {
    return std::ranges::any_of(stall->section, [](const std::string& name) {
      return stage_by_name(name) == Stage::communication || name == kRendezvous;
    });
  }
};

using StalledRanks = std::vector<Stalled>;

std::set<const DiagnosedProcess*> diagnosed_processes_of(const StalledRanks& group,
                                                         double least_seconds = 0) {
  std::set<const DiagnosedProcess*> processes;
  for (const Stalled& one : group) {
    if (one.stall->seconds >= least_seconds) processes.insert(one.process);
  }
  return processes;
}

// As when one rank saves a checkpoint for all or works between epochs, and so has no stall of its
// own.
bool waits_for_eval_or_checkpoint(const StalledRanks& group, DiagnosedProcesses processes) {
  if (!std::ranges::all_of(group, &Stalled::waits)) return false;
  const std::set<const DiagnosedProcess*> waiting = diagnosed_processes_of(group);
  return std::ranges::any_of(processes, [&](const DiagnosedProcess& process) {
    return !waiting.contains(&process) &&
           std::max(process.longest_eval_or_checkpoint_s,
                    process.monitor->longest_pause_seconds()) > 0.6 * group.front().stall->seconds;
  });
}

std::vector<StalledRanks> stalls_by_step(DiagnosedProcesses processes) {
  StalledRanks all;
  for (const DiagnosedProcess& process : processes) {
    for (const Stall& stall : process.incidents.stalls) all.push_back({&process, &stall});
  }
  std::ranges::stable_sort(all, {}, &Stalled::step);
  std::vector<StalledRanks> groups;
  std::set<const DiagnosedProcess*> in_last;
  for (const Stalled& one : all) {
    // A rank that hangs after its collective holds the others up in their next step.
    const bool joins = !groups.empty() && one.process->rank &&
                       one.step() <= groups.back().front().step() + 1 &&
                       !in_last.contains(one.process);
    if (!joins) in_last.clear();
    in_last.insert(one.process);
    (joins ? groups.back() : groups.emplace_back()).push_back(one);
  }
  std::erase_if(groups, [&](const StalledRanks& group) {
    return waits_for_eval_or_checkpoint(group, processes) ||
           std::ranges::none_of(group,
                                [](const Stalled& one) { return one.process->counts(*one.stall); });
  });
  return groups;
}

std::string names_of_ranks(const StalledRanks& ranks) {
  if (ranks.size() == 1)
    return ranks.front().process->name.empty() ? "it" : ranks.front().process->name;
  std::vector<int> numbers;
  numbers.reserve(ranks.size());
  for (const Stalled& one : ranks) numbers.push_back(one.process->rank.value_or(0));
  return name_ranks(numbers);
}

std::string places_of(const StalledRanks& group, bool is_over) {
  std::map<Path, StalledRanks> by_place;
  for (const Stalled& one : group) by_place[one.stall->section].push_back(one);
  std::vector<StalledRanks> places;
  places.reserve(by_place.size());
  for (auto& [section, ranks] : by_place) places.push_back(std::move(ranks));
  std::ranges::stable_sort(places, {}, [](const StalledRanks& ranks) {
    return std::pair(ranks.front().waits(), ranks.size());
  });
  places.resize(std::min(places.size(), kMostPlaces));

  std::vector<std::string> phrases;
  for (const StalledRanks& ranks : places) {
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

std::string threads_of(const Stalled& one) {
  std::vector<std::string> phrases;
  phrases.reserve(one.stall->other_threads.size());
  for (const OpenSpans& span : one.stall->other_threads) {
    phrases.push_back(std::to_string(span.thread) + " in " +
                      place_name(names_of(*one.process->paths, span.path)) + " for " +
                      format_time(to_seconds(span.mean_age_ns)));
  }
  return phrases.empty() ? ""
                         : " Other threads" + one.process->where() + ": " + listed(phrases) + ".";
}

const char* thing_to_try(bool waits, bool is_over) {
  if (waits) return " It waits for another rank: the report of all ranks says which.";
  return is_over ? " Look at what that code waits for: a lock, storage or the network."
                 : " Take its stack, as with py-spy dump or gdb.";
}

std::string opening_of(const Stalled& lead, double seconds) {
  const std::string time = format_time(Seconds(seconds));
  const std::string step = format_count(lead.step());
  const Stall& stall = *lead.stall;
  if (stall.step == 0 && !stall.ended)
    return "The first step has not ended, and nothing has moved for " + time + ". ";
  return (stall.ended ? "Step " + step + " stalled for "
                      : "No step has ended since step " + step + " began, for ") +
         time +
         (stall.usual_seconds > 0
              ? "; one usually takes " + format_time(Seconds(stall.usual_seconds))
              : "") +
         ". ";
}

Finding describe_stall(const StalledRanks& group, DiagnosedProcesses processes) {
  StalledRanks holding;
  std::ranges::copy_if(group, std::back_inserter(holding),
                       [](const Stalled& one) { return !one.waits(); });
  const Stalled& lead = holding.empty() ? group.front() : holding.front();
  const Stall& longest =
      *std::ranges::max(group, {}, [](const Stalled& one) { return one.stall->seconds; }).stall;
  const bool is_over = std::ranges::all_of(group, [](const Stalled& one) {
    return one.stall->ended || one.process->ended || one.process->replaced;
  });
  const bool went_on = lead.stall->ended;

  Finding finding{
      .kind = "stall", .severity = is_over ? Severity::warning : Severity::error, .message = {}};
  finding.message =
      opening_of(lead, longest.seconds) + places_of(group, is_over) + threads_of(lead);
  finding.section = if_section(lead.stall->section);

  StalledRanks frozen;
  std::ranges::copy_if(group, std::back_inserter(frozen),
                       [](const Stalled& one) { return one.stall->frozen; });
  // Hosts' clocks differ, but a stall's age does not depend on them.
  const std::set<const DiagnosedProcess*> still_writing =
      diagnosed_processes_of(group, longest.seconds - kSilentS);
  const auto silent = std::ranges::find_if(processes, [&](const DiagnosedProcess& process) {
    return !went_on && !still_writing.contains(&process) && process.silent_seconds > kSilentS &&
           process.silent_seconds < longest.seconds + kSilentS;
  });
  if (!frozen.empty()) {
    finding.cause = "stopped";
    finding.section.reset();
    if (frozen.size() == 1) finding.rank = frozen.front().process->rank;
    finding.message += " All threads" +
                       (frozen.size() == 1 ? frozen.front().process->where() : "") +
                       " stood still, so that code is not to blame: look for a stop signal, a "
                       "debugger or a paused machine.";
  } else if (!lead.stall->section.empty() && lead.stall->section.back() == kRendezvous) {
    finding.message +=
        " Check that every rank has started, and can reach MASTER_ADDR and MASTER_PORT.";
  } else if (holding.empty() && silent != processes.end()) {
    finding.rank = silent->rank;
    finding.message +=
        " " + capitalised(silent->name) + (silent->ended ? " ended " : " stopped writing ") +
        format_time(Seconds(silent->silent_seconds)) + " before the others: see its log.";
  } else if (holding.empty() && side_by_side(processes) > 1) {
    finding.message +=
        " All are in a collective, so no rank stands out: check the network, and that they call "
        "the same ones.";
  } else {
    if (holding.size() == 1) finding.rank = lead.process->rank;
    finding.message += thing_to_try(holding.empty(), is_over);
  }
  finding.message += lead.process->trace_note(lead.stall->step, lead.stall->step);
  finding.onset_step = lead.step();
  if (went_on) finding.end_step = lead.step() + 1;
  finding.ratio = ratio(longest.seconds, lead.stall->usual_seconds);
  finding.evidence = {{"stalled_s", longest.seconds}};
  if (lead.stall->usual_seconds > 0) finding.evidence["usual_s"] = lead.stall->usual_seconds;
  return finding;
}

}  // namespace

std::vector<Finding> stall_findings(DiagnosedProcesses processes) {
  std::vector<Finding> found;
  for (const StalledRanks& group : stalls_by_step(processes))
    found.push_back(describe_stall(group, processes));
  std::ranges::stable_sort(found, std::greater(), [](const Finding& each) {
    return std::pair(!each.end_step, each.evidence.at("stalled_s"));
  });
  if (found.size() <= kMostStallFindings) return found;
  std::uint64_t all = found.size();
  for (const DiagnosedProcess& process : processes)
    all = std::max(all, process.incidents.ended_stalls);
  found.resize(kMostStallFindings);
  found.back().message += " Left out: " + counted(all - found.size(), "shorter stall") + ".";
  return found;
}

}  // namespace stepwatch::detail
