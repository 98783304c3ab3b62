#include "run/recent_code.hpp"

#include <algorithm>

#include "base/lists.hpp"
#include "run/process_stacks.hpp"

namespace stepwatch::detail {

void RecentCode::add_sample(const StackSample& sample, StackKinds& kinds, StackCopier& copier) {
  for (const ThreadStack& thread : sample.threads) {
    const bool steps = thread.role == ThreadRole::stepping;
    RecentTimes* times = steps ? &stepping : nullptr;
    if (thread.role == ThreadRole::worker) times = &workers;
    if (times != nullptr) times->seconds += sample.seconds();
    if (steps || is_at_work(kinds, thread))
      (times != nullptr ? times->at_work : others)[copier.copy(thread.stack)] += sample.seconds();
  }
}

void RecentCode::add_recent(const Detectors& detectors, Seconds wanted, bool is_over) {
  const StackSamples& stacks = detectors.stacks();
  const auto is_in_loop = [&](const StackSample& sample) { return detectors.is_in_loop(sample); };
  const bool has_loop = std::ranges::any_of(stacks.samples, is_in_loop);
  StackCopier copier(stacks.table, table);
  StackKinds kinds(stacks.table);
  Seconds covered{};
  bool has_reached_loop = false;
  for (const StackSample& sample : last_to_first(stacks.samples)) {
    if (covered >= wanted || (has_reached_loop && !is_in_loop(sample))) break;
    has_reached_loop = is_in_loop(sample);
    if (is_over && has_loop && !has_reached_loop) continue;
    covered += Seconds(sample.seconds());
    add_sample(sample, kinds, copier);
  }
  span = std::max(span, covered);
}

void RecentCode::add_last_places(const Process& process, const StackSamples& stacks) {
  if (stacks.samples.empty()) return;
  StackKinds kinds(stacks.table);
  for (const ThreadStack& thread : stacks.samples.back().threads) {
    for (const Hotspot& at : hotspots_of(stacks.table, {{thread.stack, 1}})) {
      // Libraries keep threads of their own, which wait all their lives.
      if (thread.role == ThreadRole::other && !at.at.code.is_own && !thread.has_gil &&
          !is_at_work(kinds, thread))
        continue;
      LastPlace& place =
          last_places
              .try_emplace({thread.role, describe_hotspot(at), thread.activity},
                           LastPlace{.role = thread.role, .at = at, .activity = thread.activity})
              .first->second;
      place.is_idle = thread.role == ThreadRole::worker && kinds.is_idle(thread);
      place.threads.insert(thread_label(stacks, thread));
      if (process.rank) place.ranks.insert(*process.rank);
    }
  }
}

}  // namespace stepwatch::detail
