#include "analysis/goodput.hpp"

#include <algorithm>
#include <set>

#include "analysis/subject.hpp"
#include "record/merge.hpp"

namespace stepwatch::detail {

Goodput goodput_of(const Snapshot& snapshot, Subjects subjects, Seconds before_steps) {
  // Everything is first added up over the ranks.
  const StepStats& steps = snapshot.steps;
  Goodput sum{.productive = steps.total()};
  for (const auto& [path, stats] : snapshot.sections) {
    const Stage stage = stage_of(path);
    if (!is_aside(stage) || stage == Stage::prefill) continue;
    const auto inside = steps.split.find(path);
    const Seconds in_steps = inside == steps.split.end() ? Seconds{} : inside->second.time;
    Seconds& between = stage == Stage::eval ? sum.evaluation : sum.checkpoints;
    (stage == Stage::compile ? sum.startup : between) +=
        std::max(stats.stepping_thread.total(), in_steps);
    sum.productive -= in_steps;
  }
  std::set<std::optional<int>> ranks;
  for (const Subject& subject : subjects) {
    ranks.insert(subject.rank);
    const Events& events = subject.events;
    const auto take = [&](Seconds& into, double seconds) {
      const Seconds taken =
          std::clamp(Seconds(seconds), Seconds{}, std::max(sum.productive, Seconds{}));
      into += taken;
      sum.productive -= taken;
    };
    take(sum.startup, subject.monitor->warmup_excess_seconds(events));
    take(sum.evaluation, subject.waited_for.evaluation);
    take(sum.checkpoints, subject.waited_for.checkpoints);
    // That wait was also seen as stalls or spikes.
    const double waited = subject.waited_for.total();
    take(sum.stalls, events.stalled_seconds - waited);
    take(sum.slowdowns, events.slow_seconds - std::max(waited - events.stalled_seconds, 0.0));
    for (const Stall& stall : events.stalls) {
      if (!stall.ended && subject.counts(stall)) sum.stalls += Seconds(stall.seconds);
    }
  }

  // Ranks run side by side even where one starts late. Other processes may also take turns.
  const double at_once = std::max(ratio(steps.total().count(), steps.wall.count()).value_or(1),
                                  static_cast<double>(ranks.size()));
  Goodput mean{.wall = std::max(snapshot.elapsed, steps.wall)};
  Seconds left = mean.wall;
  // The time before the first step comes last, because an evaluation there is counted already.
  for (const auto part : {&Goodput::productive, &Goodput::stalls, &Goodput::slowdowns,
                          &Goodput::evaluation, &Goodput::checkpoints, &Goodput::startup}) {
    const Seconds own = sum.*part + (part == &Goodput::startup ? before_steps : Seconds{});
    mean.*part = std::clamp(own / at_once, Seconds{}, left);
    left -= mean.*part;
  }
  mean.other = left;
  return mean;
}

}  // namespace stepwatch::detail
