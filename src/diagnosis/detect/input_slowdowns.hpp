// Slowdowns of the input stage alone. Where the cores' speed wanders, whole steps hide them.
#pragma once

#include <cstdint>

#include "diagnosis/detect/slowdown_tracker.hpp"

namespace stepwatch::detail {

class InputSlowdownDetector {
 public:
  // True once for a slowdown that `whole`, the tracker of whole steps, has not found in its time.
  bool check_step(const StepFacts& facts, const SlowdownTracker& whole);
  void add_to_means(const StepRow& row, const StepFacts& facts);
  void note_sensor_moves(const SensorLog& sensors, std::uint64_t now_ns) {
    tracker_.note_sensor_moves(sensors, now_ns);
  }

  [[nodiscard]] std::uint64_t latest_onset() const { return onset_; }
  // Adds the slowdowns that `incidents` does not tell of, and takes their part out of the others.
  void add_to(Incidents& incidents, const PathList& paths) const;

 private:
  SlowdownTracker tracker_;
  Measure measure_ = Measure::none;
  std::uint64_t steps_ = 0;  // from the first with input, until `rest_` is fixed
  double rest_ = 0;  // the other stages' seconds for a unit of work, fixed after the first steps
  std::uint64_t onset_ = 0;
  bool is_unreported_ = false;
  bool was_told_first_ = false;  // the latest, while whole steps still showed no slowdown
};

}  // namespace stepwatch::detail
