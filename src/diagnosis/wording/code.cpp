// The code that a finding names, in words and as its frames.
#include <algorithm>
#include <array>
#include <cmath>

#include "base/lists.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "diagnosis/wording/wording.hpp"

namespace stepwatch::detail {
namespace {

constexpr double kNearlyAll = 0.9;
constexpr double kMostBusyIfIdle = 0.6;
constexpr double kNearlyFreeCore = 0.3;  // of a core that is in use and still counts as free

std::string share_in_words(double share, bool is_rough) {
  if (!is_rough) return whole_percent(share);
  return share >= 0.95 ? "nearly all" : "about " + whole_percent(std::round(share * 10) / 10);
}

void add_frames(Finding& finding, const Hotspot& hotspot, double of_seconds) {
  finding.frames.push_back(frame_of(hotspot.at, of_seconds));
  for (const LineTime& call : hotspot.calls) finding.frames.push_back(frame_of(call, of_seconds));
}

std::string with_caller(const Hotspot& hotspot) {
  if (!hotspot.caller) return describe_hotspot(hotspot);
  return describe_hotspot(hotspot) +
         (hotspot.calls.empty() ? ", called from " : ", and is called from ") +
         describe_code(hotspot.caller->code);
}

std::string workers_in_words(const WorkerUse& workers) {
  const auto count = static_cast<std::uint64_t>(std::max(std::round(workers.count), 1.0));
  const std::string one = "The loader's one worker is ";
  const std::string all =
      count == 2 ? "Both loader workers are " : "All " + counted(count, "loader worker") + " are ";
  if (workers.busy >= kNearlyAll) return (count == 1 ? one : all) + "busy throughout the wait.";
  const bool is_idle = workers.busy < kMostBusyIfIdle;
  return (count == 1 ? one : "The loader's " + counted(count, "worker") + " are ") +
         (is_idle ? "idle for " : "busy for ") +
         share_in_words(is_idle ? 1 - workers.busy : workers.busy, true) + " of the wait.";
}

std::string cause_in_words(const CodeCause& cause, const BlamedCode& code, bool is_first) {
  const std::string share = share_in_words(cause.hotspot.at.seconds, code.is_rough);
  const std::string place = is_first ? with_caller(cause.hotspot) : describe_hotspot(cause.hotspot);
  const std::string thread =
      cause.thread.empty() ? "another thread" : "the thread \"" + printable(cause.thread) + "\"";
  if (cause.run_by == RunBy::other_thread) return "Meanwhile " + thread + " is in " + place + ".";
  if (code.is_wait_for_gil)
    return "For " + share + " of that time " + thread + " holds the GIL, in " + place + ".";
  const std::string of_it =
      capitalised(share) + (code.is_rise ? " of the added time" : " of that time");
  if (cause.run_by == RunBy::loop) return of_it + " is spent in " + place + ".";
  if (cause.run_by == RunBy::workers)
    return of_it + " is spent waiting for loader workers to run " + place + ".";
  return of_it + " is spent waiting for the GIL, which " + thread + " holds in " + place + ".";
}

double free_cores(const BlamedCode& code) {
  return code.cores ? std::floor(code.cores->allowed - code.cores->used + kNearlyFreeCore) : 1;
}

// More workers help only if all are busy, and if they wait or have cores to run on.
std::optional<std::string> advice_on_input(const BlamedCode& code) {
  if (code.workers) {
    const bool are_awaited = !code.causes.empty() && code.causes.front().run_by == RunBy::workers;
    const bool are_idle = code.workers->busy < kMostBusyIfIdle;
    if (!are_awaited && (are_idle || !code.causes.empty()))
      return advice_of(kFindings.idle_workers);
    if (are_idle) return advice_of(kFindings.uneven_workers);
  }
  const double waiting = code.workers ? 1 - code.workers->computing : code.blocked;
  const double free = free_cores(code);
  if (waiting > 0.5 && !code.causes.empty())
    return advice_of(kFindings.waiting_input, free < 1
                                                  ? "read ahead in a thread"
                                                  : "overlap its waits with more loader workers");
  if (free < 1) return advice_of(kFindings.input_on_full_cores);
  if (!code.cores || code.causes.empty()) return std::nullopt;
  return advice_of(kFindings.input_on_free_cores, format_number(free) + " of " +
                                                      format_number(code.cores->allowed) +
                                                      (free == 1 ? " cores is" : " cores are"));
}

std::string who_is_stuck(const StuckThreads& group) {
  constexpr std::size_t kMostNames = 3;
  if (group.role == ThreadRole::stepping) return "the loop's thread";
  if (group.role == ThreadRole::autograd && group.names.size() == 1) return "the autograd thread";
  const bool are_workers = group.role == ThreadRole::worker;
  if (group.names.size() > kMostNames)
    return counted(group.names.size(), are_workers ? "worker" : "thread");
  return listed(to_vector(group.names, [&](const std::string& name) {
    return (are_workers ? "" : "thread ") + printable(name);
  }));
}

std::string how_stuck(const StuckThreads& group, bool is_over) {
  const bool are_many = group.names.size() > 1;
  const std::array<const char*, 4> verbs{" is ", " are ", " was ", " were "};
  const std::string verb = verbs[(is_over ? 2 : 0) + (are_many ? 1 : 0)];
  if (group.is_idle) return verb + "idle";
  constexpr std::array kStates{"running", "running", "waiting for the GIL", "blocked"};
  const char* state = kStates[static_cast<std::size_t>(group.activity)];
  const bool keeps_gil = group.has_gil && group.role == ThreadRole::other;
  return verb + state + (keeps_gil ? ", with the GIL," : "") + " in " + with_caller(group.hotspot);
}

}  // namespace

std::string describe_gain(double gain, const BlamedCode& code) {
  if (!code.workers || code.workers->computing <= 0.5 || free_cores(code) >= 1)
    return "Fixing this would make the job at most " + format_gain(gain) + ".";
  return "Without this wait the job would be " + format_gain(gain) +
         ". It may gain more, as the workers also compete with the loop for cores.";
}

void name_code(Finding& finding, const BlamedCode& code) {
  for (const CodeCause& cause : code.causes) {
    finding.message += " " + cause_in_words(cause, code, &cause == &code.causes.front());
    add_frames(finding, cause.hotspot, 1);
  }
  if (!code.causes.empty()) {
    if (const auto& caller = code.causes.front().hotspot.caller)
      finding.frames.push_back(frame_of(*caller, 1));
  }
  if (!code.workers) return;
  finding.message += " " + workers_in_words(*code.workers);
  finding.evidence["workers"] = code.workers->count;
  finding.evidence["workers_busy"] = code.workers->busy;
}

void advise_on_code(Finding& finding, const BlamedCode& code, Stage stage) {
  if (!code.causes.empty() && code.causes.front().run_by == RunBy::gil_holder) {
    finding.advice = kFindings.gil.advice;
  } else if (std::ranges::count(code.causes, RunBy::other_thread, &CodeCause::run_by) > 0) {
    finding.advice = kFindings.wait_for_thread.advice;
  } else if (stage == Stage::gc && !code.causes.empty()) {
    const std::vector<LineTime>& calls = code.causes.front().hotspot.calls;
    const bool asks_for_it = !calls.empty() && unqualified(calls.back().code) == "collect";
    finding.advice = (asks_for_it ? kFindings.explicit_gc : kFindings.garbage).advice;
  } else if (stage == Stage::input) {
    if (auto advice = advice_on_input(code)) finding.advice = std::move(*advice);
  } else if (stage == Stage::other && !code.causes.empty()) {
    finding.advice = (code.is_rise ? kFindings.slower_code : kFindings.costly_code).advice;
  }
}

std::string name_stuck_threads(Finding& finding, std::span<const StuckThreads> groups,
                               const std::string& whose, bool is_over) {
  std::string text;
  for (const StuckThreads& group : groups) {
    text += " " + capitalised(who_is_stuck(group)) + whose + how_stuck(group, is_over) + ".";
    if (group.is_idle) continue;
    add_frames(finding, group.hotspot, group.seconds);
    for (const CodeLine& caller : group.callers)
      finding.frames.push_back(
          frame_of({.code = caller, .seconds = group.hotspot.at.seconds}, group.seconds));
  }
  return text;
}

}  // namespace stepwatch::detail
