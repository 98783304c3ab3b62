// How well a host keeps its device supplied, from steps that are on the device's timeline.
#pragma once

#include <optional>

#include "diagnosis/explain/attribution.hpp"
#include "diagnosis/explain/loop_time.hpp"

namespace stepwatch::detail {

// Seconds in one step. `DeviceTimeline` says what each is.
struct DeviceUse {
  // Absent unless most of the steps are on the timeline.
  static std::optional<DeviceUse> of(const StepRow& sum, const PathList& paths);
  void add(const DeviceUse& other, double weight);

  // Events look the same when the device waits for each launch and when the host waits for the
  // device at a section's end. But a host that sleeps is not launching, and few programs wait at
  // the end of most of their sections.
  [[nodiscard]] bool is_launching(double step_s) const;
  // Idle time that no stage accounts for.
  [[nodiscard]] TimeByPlace idle_elsewhere() const;
  // The host's time in such places, but for its waits.
  [[nodiscard]] TimeByPlace host_work() const;
  // The drains in code that may have made a synchronising call.
  [[nodiscard]] TimeByPlace possible_waits() const;

  MeanStep host;
  MeanStep idle;
  MeanStep launching;
  TimeByPlace waits;
  TimeByPlace drains;
  double maybe_waiting = 0;
  double behind = 0;
  double cpu = 0;
};

// The part of a rise in the step time that is the device's own, the rest being the host's. Absent
// where that cannot be told. `scale` is the work after, over that before.
std::optional<double> device_share_of_rise(const StepRow& before, const StepRow& after,
                                           const PathList& paths, double scale);

// The step is longer only because the queue was empty, and so did not hide the host's usual work.
bool only_lacked_backlog(const StepRow& usual, const StepRow& step, const PathList& paths,
                         const Attribution& cause);

}  // namespace stepwatch::detail
