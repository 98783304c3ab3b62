// Tells a lasting slowdown from noise and spikes, with no recorder:
//
//   stepwatch::SlowdownDetector detector;
//   if (const auto found = detector.update(step_time, tokens)) std::cerr << found->message;
#pragma once

#include <stepwatch/detail/api.h>

#include <memory>
#include <optional>
#include <stepwatch/finding.hpp>
#include <stepwatch/seconds.hpp>

namespace stepwatch {

// Bounded in time and memory. For one thread at a time.
class STEPWATCH_API SlowdownDetector {
 public:
  SlowdownDetector();
  SlowdownDetector(const SlowdownDetector&) = delete;
  SlowdownDetector& operator=(const SlowdownDetector&) = delete;
  SlowdownDetector(SlowdownDetector&& other) noexcept;
  SlowdownDetector& operator=(SlowdownDetector&& other) noexcept;
  ~SlowdownDetector();

  // Gives a finding once an episode. Steps count from 0; one with no time or no work is passed
  // over. Throws std::invalid_argument for an amount that is negative or not finite.
  std::optional<Finding> update(Seconds step, double work = 1);
  // The latest episode as it stands now, with its `end_step` once it is over. Its `cause` may have
  // changed, since the start of a creep can pass for a jump.
  [[nodiscard]] std::optional<Finding> episode() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace stepwatch
