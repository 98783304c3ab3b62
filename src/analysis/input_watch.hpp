// Slowdowns of the input stage alone. Where the cores' speed wanders, whole steps hide them.
#pragma once

#include <cstdint>
#include <vector>

#include "analysis/events.hpp"

namespace stepwatch::detail {

class InputWatch {
 public:
  // True once for an episode that `whole`, the watch of whole steps, has not found in its time.
  bool judge(const StepFacts& facts, const SlowdownWatch& whole);
  void include(const StepRow& row, const StepFacts& facts);
  void cite(const SensorLog& sensors, std::uint64_t now_ns) { watch_.cite(sensors, now_ns); }

  [[nodiscard]] std::uint64_t latest_onset() const { return onset_; }
  // Adds the episodes that `events` does not tell of, and takes their part out of the others.
  void add_to(Events& events, const PathList& paths) const;

 private:
  SlowdownWatch watch_;
  Measure measure_ = Measure::none;
  std::uint64_t steps_ = 0;  // from the first with input, until `rest_` is fixed
  double rest_ = 0;  // the other stages' seconds for a unit of work, fixed after the first steps
  std::uint64_t onset_ = 0;
  bool is_untold_ = false;
};

}  // namespace stepwatch::detail
