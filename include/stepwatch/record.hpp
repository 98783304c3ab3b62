// Recording into the process-wide recorder. Instrumented code needs only this header.
//
//   void forward() { STEPWATCH_SECTION("forward"); /* ... */ }
//   stepwatch::bump("cache_hit");
//   stepwatch::work({.tokens = 4096});
//   stepwatch::step();
//
// No call here throws. Bad input is counted, and reported once on standard error.
#pragma once

#include <stepwatch/detail/api.h>

#include <cstdint>
#include <span>
#include <stepwatch/detail/hot_path.hpp>
#include <stepwatch/detail/recording.hpp>
#include <stepwatch/detail/switch.hpp>
#include <stepwatch/name.hpp>
#include <stepwatch/seconds.hpp>
#include <stepwatch/work.hpp>
#include <string>
#include <utility>

namespace stepwatch::inline STEPWATCH_SWITCHED {

// Times its own lifetime, as a child of the section open on this thread.
class [[nodiscard]] Section {
 public:
  STEPWATCH_ALWAYS_INLINE explicit Section(const Name& name, int layer = kNoLayer) noexcept {
    if constexpr (kCompiledIn) span_ = detail::begin_span(detail::this_thread(), name, layer);
  }
  STEPWATCH_ALWAYS_INLINE Section(detail::ThreadState* thread, const Name& name,
                                  int layer) noexcept {
    if constexpr (kCompiledIn) span_ = detail::begin_span(thread, name, layer);
  }
  explicit Section(const detail::Span& begun) noexcept : span_(begun) {}
  Section(Section&& other) noexcept : span_(std::exchange(other.span_, {})) {}
  Section(const Section&) = delete;
  Section& operator=(const Section&) = delete;
  Section& operator=(Section&&) = delete;

  STEPWATCH_ALWAYS_INLINE ~Section() {
    if constexpr (kCompiledIn) detail::end_span(span_);
  }

  // Ends the section before its scope does.
  void end() noexcept {
    if constexpr (kCompiledIn) detail::end_span(std::exchange(span_, {}));
  }

  // Ends the section without a sample. Its time stays with its parent.
  void cancel() noexcept {
    if constexpr (kCompiledIn) detail::cancel_span(std::exchange(span_, {}));
  }

 private:
  detail::Span span_;
};

// A callable whose every call is a section. `Thread` gives the caller's state in a recorder.
template <class Function, class Thread>
class TimedFunction {
 public:
  TimedFunction(std::string name, Function function, Thread thread)
      : name_(std::move(name)), function_(std::move(function)), thread_(thread) {}

  template <class... Arguments>
  decltype(auto) operator()(Arguments&&... arguments) const {
    const Section section(kCompiledIn ? thread_() : nullptr, name_, kNoLayer);
    return function_(std::forward<Arguments>(arguments)...);
  }

 private:
  std::string name_;
  mutable Function function_;
  Thread thread_;
};

template <class Function>
auto timed(std::string name, Function function) {
  return TimedFunction(std::move(name), std::move(function), [] { return detail::this_thread(); });
}

// Records a time measured elsewhere, as a child of the open section.
inline void add(const Name& name, Seconds time, int layer = kNoLayer) noexcept {
  if constexpr (kCompiledIn) detail::add_time(detail::this_thread(), name, time.count(), layer);
}

// Adds to a counter. Whole amounts add up exactly; a negative amount is dropped.
template <class Amount = unsigned>
STEPWATCH_ALWAYS_INLINE void bump(const Name& name, Amount amount = 1) noexcept {
  if constexpr (kCompiledIn) detail::bump(detail::this_thread(), name, amount);
}

// Sets a value of which only the latest matters.
inline void gauge(const Name& name, double value) noexcept {
  if constexpr (kCompiledIn) detail::set_gauge(detail::this_thread(), name, value);
}

// Adds to the work of the open step, from any thread.
inline void work(const Work& done) noexcept {
  if constexpr (kCompiledIn) detail::add_work(detail::this_thread(), done);
}

// The same for sequences: their tokens, and with a configured model their FLOPs and bytes. What
// `also` gives stands in place of what would be counted.
inline void work(Pass pass, std::span<const std::int64_t> lengths, const Work& also = {}) noexcept {
  if constexpr (kCompiledIn) detail::add_sequences(detail::this_thread(), pass, lengths, also);
}

// Closes the step and opens the next.
inline void step() noexcept {
  if constexpr (kCompiledIn) detail::close_step(detail::this_thread());
}

// Starts the open step over: the time and work since the last step belong to no step.
inline void begin_step() noexcept {
  if constexpr (kCompiledIn) detail::restart_step(detail::this_thread());
}

}  // namespace stepwatch::inline STEPWATCH_SWITCHED

#define STEPWATCH_DETAIL_JOIN_EXPANDED(a, b) a##b
#define STEPWATCH_DETAIL_JOIN(a, b) STEPWATCH_DETAIL_JOIN_EXPANDED(a, b)

// STEPWATCH_SECTION(name) or STEPWATCH_SECTION(name, layer) times the rest of the scope.
#ifdef STEPWATCH_DISABLE
#define STEPWATCH_SECTION(...) static_cast<void>(sizeof(::stepwatch::Section(__VA_ARGS__)))
#else
// NOLINTBEGIN(misc-const-correctness): GCC would not keep it in registers
#define STEPWATCH_SECTION(...) \
  ::stepwatch::Section STEPWATCH_DETAIL_JOIN(stepwatch_section_, __COUNTER__)(__VA_ARGS__)
// NOLINTEND(misc-const-correctness)
#endif
