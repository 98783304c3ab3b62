#include <stepwatch/slowdown.hpp>

#include "data/require.hpp"
#include "diagnosis/wording/wording.hpp"

namespace stepwatch {

struct SlowdownDetector::State {
  detail::SlowdownTracker tracker;
  std::uint64_t steps = 0;
};

SlowdownDetector::SlowdownDetector() : state_(std::make_unique<State>()) {}
SlowdownDetector::SlowdownDetector(SlowdownDetector&& other) noexcept = default;
SlowdownDetector& SlowdownDetector::operator=(SlowdownDetector&& other) noexcept = default;
SlowdownDetector::~SlowdownDetector() = default;

std::optional<Finding> SlowdownDetector::update(Seconds step, double work) {
  detail::require_amount("a step's time", step.count());
  detail::require_amount("work", work);
  const std::uint64_t index = state_->steps++;
  const bool began =
      work > 0 && state_->tracker.check_step(
                      {.index = index, .seconds = step.count(), .work = {.amount = work}});
  return began ? episode() : std::nullopt;
}

std::optional<Finding> SlowdownDetector::episode() const {
  const detail::LevelShift* shift = state_->tracker.latest();
  return shift != nullptr ? std::optional(detail::describe(*shift, 0)) : std::nullopt;
}

}  // namespace stepwatch
