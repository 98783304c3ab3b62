// The out-of-line recording calls, shared by the free functions and by `Recorder`.
// Each takes the calling thread's state, and does nothing when that is null.
#pragma once

#include <stepwatch/detail/api.h>

#include <cstdint>
#include <span>
#include <stepwatch/detail/hot_path.hpp>
#include <stepwatch/name.hpp>
#include <stepwatch/work.hpp>
#include <type_traits>

namespace stepwatch::detail {

STEPWATCH_API void add_time(ThreadState* thread, const Name& name, double seconds,
                            int layer) noexcept;
STEPWATCH_API void bump_real(ThreadState* thread, const Name& name, double amount) noexcept;
STEPWATCH_API void set_gauge(ThreadState* thread, const Name& name, double value) noexcept;
STEPWATCH_API void add_work(ThreadState* thread, const Work& work) noexcept;
STEPWATCH_API void add_sequences(ThreadState* thread, Pass pass,
                                 std::span<const std::int64_t> lengths, const Work& also) noexcept;
STEPWATCH_API void close_step(ThreadState* thread) noexcept;
STEPWATCH_API void restart_step(ThreadState* thread) noexcept;

// A loop over batches. What comes before the first such loop, or between two, is in no step.
struct Loop {
  std::uint64_t thread = 0;  // 0 when nothing is recorded
  std::uint64_t steps_before = 0;
};
STEPWATCH_API Loop begin_loop(ThreadState* thread) noexcept;
STEPWATCH_API void end_loop(ThreadState* thread, const Loop& loop) noexcept;

STEPWATCH_API void end_metered_span(const Span& span, const Cost& cost) noexcept;

// Ends a span without a sample; its time stays with its parent.
STEPWATCH_API void cancel_span(const Span& span) noexcept;

// A call that runs in slices, as a generator does, and makes one sample of their sum.
struct Slices {
  std::uint64_t engine = 0;  // 0 until the first slice
  std::uint64_t path = 0;
  std::uint32_t slot = 0;
  std::uint64_t ns = 0;
  std::uint64_t self_ns = 0;
};
STEPWATCH_API void end_slice(const Span& span, Slices& slices) noexcept;
STEPWATCH_API void finish_slices(ThreadState* thread, Slices& slices) noexcept;

template <class Amount>
STEPWATCH_ALWAYS_INLINE void bump(ThreadState* thread, const Name& name, Amount amount) noexcept {
  static_assert(std::is_arithmetic_v<Amount>, "a counter's amount is a number");
  if (thread == nullptr) return;
  if constexpr (std::is_unsigned_v<Amount>) {
    bump_whole(*thread, name, amount);
  } else if (std::is_integral_v<Amount> && amount >= 0) {
    bump_whole(*thread, name, static_cast<std::uint64_t>(amount));
  } else {
    bump_real(thread, name, static_cast<double>(amount));
  }
}

}  // namespace stepwatch::detail
