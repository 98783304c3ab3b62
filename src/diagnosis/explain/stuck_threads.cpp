// Where the threads and workers of a stalled process stand.
#include <algorithm>
#include <map>

#include "diagnosis/explain/code_causes.hpp"
#include "diagnosis/explain/stack_kinds.hpp"

namespace stepwatch::detail {
namespace {

constexpr std::size_t kMostStuckGroups = 6;
constexpr std::size_t kMostCallers = 8;

struct ThreadDuringStall {
  ThreadRole role = ThreadRole::other;
  StackTimes times;
  std::map<Activity, double> activities;
  double idle_seconds = 0;
  double seconds_with_gil = 0;
};

template <class Key>
Key with_most_time(const std::map<Key, double>& times) {
  return std::ranges::max_element(times, {}, [](const auto& entry) { return entry.second; })->first;
}

// The user's lines round the innermost, outwards.
std::vector<CodeLine> own_callers(const StackTable& table, StackId stack) {
  std::vector<CodeLine> own;
  for (; stack != kEmptyStack && own.size() <= kMostCallers; stack = table.caller_of(stack)) {
    if (table.line_of(stack).is_own) own.push_back(table.line_of(stack));
  }
  if (!own.empty()) own.erase(own.begin());
  return own;
}

std::map<std::uint32_t, ThreadDuringStall> threads_during(const Stall& stall,
                                                          const StackSamples& stacks) {
  // The step's usual work comes first, and a job that is ended unwinds its stacks.
  const double from =
      to_seconds(stall.start_ns).count() + std::min(stall.usual_seconds, stall.seconds / 2);
  const double until = to_seconds(stall.start_ns).count() + stall.seconds;
  StackKinds kinds(stacks.table);
  std::map<std::uint32_t, ThreadDuringStall> threads;
  for (const StackSample& sample : stacks.samples) {
    const double now = to_seconds(sample.now_ns).count();
    if (now < from || (now > until && sample.step != stall.step)) continue;
    for (const ThreadStack& thread : sample.threads) {
      if (thread.stack == kEmptyStack) continue;
      ThreadDuringStall& own = threads[thread.thread];
      own.role = thread.role;
      own.times[thread.stack] += sample.seconds();
      own.activities[thread.activity] += sample.seconds();
      own.seconds_with_gil += thread.has_gil ? sample.seconds() : 0;
      // One that waits in the user's code may be a part of a deadlock.
      const bool may_matter = thread.role != ThreadRole::worker && kinds.of(thread).has_own_code;
      const bool is_idle =
          kinds.is_idle(thread) && thread.role != ThreadRole::stepping && !may_matter;
      own.idle_seconds += is_idle ? sample.seconds() : 0;
    }
  }
  return threads;
}

}  // namespace

std::vector<StuckThreads> stuck_threads(const StalledProcess& stalled) {
  const StackSamples& stacks = stalled.process->detectors->stacks();
  StackKinds kinds(stacks.table);
  const auto threads = threads_during(*stalled.stall, stacks);
  double longest = 0;
  for (const auto& [id, thread] : threads) longest = std::max(longest, total_of(thread.times));

  std::vector<StuckThreads> groups;
  bool loop_waits_for_loader = false;
  for (const auto& [id, thread] : threads) {
    const double seconds = total_of(thread.times);
    const bool is_idle = thread.idle_seconds > seconds / 2;
    if (seconds <= longest / 2 || (is_idle && thread.role != ThreadRole::worker)) continue;
    const StackId stack = with_most_time(thread.times);
    StuckThreads one{.role = thread.role,
                     .activity = with_most_time(thread.activities),
                     .is_idle = is_idle,
                     .has_gil = thread.seconds_with_gil > seconds / 2,
                     .hotspot = hotspots_of(stacks.table, thread.times).front(),
                     .callers = own_callers(stacks.table, stack),
                     .seconds = seconds,
                     .names = {}};
    if (thread.role == ThreadRole::stepping)
      loop_waits_for_loader = kinds.of({.stack = stack}).waits_for_loader;
    auto same = std::ranges::find_if(groups, [&](const StuckThreads& other) {
      return other.role == one.role && other.is_idle == is_idle &&
             (is_idle || other.hotspot.at.code == one.hotspot.at.code);
    });
    if (same == groups.end()) same = groups.insert(same, std::move(one));
    const auto name = stacks.thread_names.find(id);
    same->names.push_back(name != stacks.thread_names.end() ? name->second : std::to_string(id));
  }

  const auto loop = std::ranges::find(groups, ThreadRole::stepping, &StuckThreads::role);
  const bool loop_waits_for_gil = loop != groups.end() && loop->activity == Activity::waits_for_gil;
  std::ranges::stable_sort(groups, std::greater(), [&](const StuckThreads& group) {
    const bool is_waited_for = group.role == ThreadRole::worker
                                   ? loop_waits_for_loader
                                   : loop_waits_for_gil && group.has_gil;
    return std::tuple(!group.is_idle, is_waited_for || group.role == ThreadRole::autograd,
                      group.role == ThreadRole::stepping, group.hotspot.at.code.is_own);
  });
  groups.resize(std::min(groups.size(), kMostStuckGroups));
  return groups;
}

}  // namespace stepwatch::detail
