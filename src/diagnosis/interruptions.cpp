#include "diagnosis/interruptions.hpp"

#include <algorithm>

namespace stepwatch::detail {
namespace {

// A shared host's speed wanders by less.
constexpr double kLargeSlowdown = 1.5;
// A section with so much of the step has most of any change, whatever the cause.
constexpr double kNearlyWholeStep = 0.8;
constexpr double kLargeShareInSpikes = 0.1;
constexpr double kLeastSecondsInSpikes = 1;

// The neighbours on a shared host move the others.
bool is_fault_of_this_job(const SensorMove& move) {
  return facts_of(move.sensor).advice != nullptr && move.sensor != Sensor::cpu_wait &&
         move.sensor != Sensor::steal && move.sensor != Sensor::switches;
}

}  // namespace

bool is_worth_interrupting(const ExplainedSlowdown& slowdown) {
  const LevelShift& shift = slowdown.slowdown->shift;
  const Attribution& cause = slowdown.cause;
  const bool has_section =
      cause.singled_out && cause.changes.front().before < kNearlyWholeStep * slowdown.before_s;
  return std::max(shift.ratio, shift.creeping ? shift.latest_ratio : 1) >= kLargeSlowdown ||
         has_section || slowdown.device_share >= 0.75 ||
         std::ranges::any_of(slowdown.moved, is_fault_of_this_job);
}

// A thread that loses its core does so in some section, so only a period shows a cause.
bool is_worth_interrupting(const ExplainedSpikes& spikes) {
  return period_of(*spikes.group) || (spikes.share >= kLargeShareInSpikes &&
                                      spikes.group->lost_seconds >= kLeastSecondsInSpikes);
}

}  // namespace stepwatch::detail
