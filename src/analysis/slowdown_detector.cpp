#include <cmath>
#include <stdexcept>
#include <stepwatch/slowdown.hpp>

#include "analysis/subject.hpp"
#include "analysis/units.hpp"

namespace stepwatch {
namespace {

void require_amount(const char* name, double value) {
  if (value >= 0 && std::isfinite(value)) return;
  throw std::invalid_argument(std::string(name) + " must be finite and not negative, not " +
                              detail::format_number(value));
}

}  // namespace

struct SlowdownDetector::State {
  detail::ShiftTest test;
  std::uint64_t steps = 0;
};

SlowdownDetector::SlowdownDetector() : state_(std::make_unique<State>()) {}
SlowdownDetector::SlowdownDetector(SlowdownDetector&& other) noexcept = default;
SlowdownDetector& SlowdownDetector::operator=(SlowdownDetector&& other) noexcept = default;
SlowdownDetector::~SlowdownDetector() = default;

std::optional<Finding> SlowdownDetector::update(Seconds step, double work) {
  require_amount("a step's time", step.count());
  require_amount("work", work);
  const std::uint64_t index = state_->steps++;
  if (step.count() == 0 || work == 0) return std::nullopt;
  const bool began =
      state_->test.add(index, step.count(), work) == detail::ShiftTest::Change::began;
  return began ? episode() : std::nullopt;
}

std::optional<Finding> SlowdownDetector::episode() const {
  const std::optional<detail::Shift>& shift = state_->test.latest();
  return shift ? std::optional(detail::describe(*shift, 0)) : std::nullopt;
}

}  // namespace stepwatch
