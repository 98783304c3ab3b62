// What a thread tells the device's timeline of its steps. `src/device` implements it.
#pragma once

#include <cstdint>
#include <stepwatch/detail/cpu.hpp>

#include "base/non_copyable.hpp"
#include "data/steps/step_rows.hpp"

namespace stepwatch::detail {

// A thread's time is cut into stretches. A step is one, or several with pauses between them.
enum class Stretch : std::uint8_t {
  step,
  pause,
  pause_after_loop,  // of which only the time with a name counts
  nothing,
};

class StepTimeline : NonCopyable {
 public:
  virtual ~StepTimeline() = default;

  // Just before a stretch ends. It may run a back end's Python.
  virtual void mark_end() noexcept = 0;
  virtual void add_gap(PathId place, Ticks start, Ticks end) = 0;
  // `row` has the host's times. A pause that `follows_pause` adds to the one before it.
  virtual void end_stretch(Stretch stretch, const StepRow& row, Ticks start, Ticks end,
                           bool follows_pause) = 0;
  // The step log will be given a RetimedStep with this token.
  virtual void end_step(std::uint64_t token) = 0;
};

}  // namespace stepwatch::detail
