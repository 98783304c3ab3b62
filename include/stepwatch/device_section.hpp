// A section with device time beside its host time. It never waits: the device's time arrives
// later, and is credited to the step that launched the work.
//
//   { STEPWATCH_DEVICE_SECTION("attention", stream); launch_kernels(); }
#pragma once

#include <stepwatch/detail/api.h>

#include <cstdint>
#include <stepwatch/record.hpp>
#include <stepwatch/stream.hpp>
#include <utility>

namespace stepwatch {
namespace detail {

class MarkQueue;
class ThreadTimeline;

// A section's part on a device. Without a queue it times nothing. It must end before its span.
struct OpenDevicePart {
  MarkQueue* queue = nullptr;
  ThreadTimeline* timeline = nullptr;
  EventBackend::Event spare = nullptr;  // for its end
  Node* node = nullptr;
  std::uint64_t section = 0;
};

// `span` is the section's host part, just begun.
STEPWATCH_API OpenDevicePart begin_device_part(const Span& span, const Stream& stream,
                                               const Cost* cost = nullptr) noexcept;
// Both leave `part` empty. The first also takes in what is ready on its stream.
STEPWATCH_API void end_device_part(OpenDevicePart& part) noexcept;
STEPWATCH_API void cancel_device_part(OpenDevicePart& part) noexcept;

// Puts an event on `stream`, which steps then follow. One before a launch and one after it time it.
STEPWATCH_API void track_stream(ThreadState* thread, const Stream& stream) noexcept;

}  // namespace detail

inline namespace STEPWATCH_SWITCHED {

class [[nodiscard]] DeviceSection {
 public:
  DeviceSection(const Name& name, const Stream& stream, int layer = kNoLayer) noexcept
      : DeviceSection(kCompiledIn ? detail::this_thread() : nullptr, name, stream, layer) {}
  // With a cost, its device time gives it a rate.
  DeviceSection(const Name& name, const Stream& stream, const Cost& cost,
                int layer = kNoLayer) noexcept
      : DeviceSection(kCompiledIn ? detail::this_thread() : nullptr, name, stream, layer, &cost) {}
  DeviceSection(detail::ThreadState* thread, const Name& name, const Stream& stream, int layer,
                const Cost* cost = nullptr) noexcept {
    if constexpr (kCompiledIn) {
      span_ = detail::begin_span(thread, name, layer);
      block_ = detail::begin_device_part(span_, stream, cost);
    }
  }
  DeviceSection(DeviceSection&& other) noexcept
      : span_(std::exchange(other.span_, {})), block_(std::exchange(other.block_, {})) {}
  DeviceSection(const DeviceSection&) = delete;
  DeviceSection& operator=(const DeviceSection&) = delete;
  DeviceSection& operator=(DeviceSection&&) = delete;
  ~DeviceSection() { end(); }

  void end() noexcept {
    if constexpr (kCompiledIn) {
      detail::end_device_part(block_);
      detail::end_span(std::exchange(span_, {}));
    }
  }

 private:
  detail::Span span_;
  detail::OpenDevicePart block_;
};

}  // namespace STEPWATCH_SWITCHED
}  // namespace stepwatch

// STEPWATCH_DEVICE_SECTION(name, stream), and after them a cost, a layer or both
#ifdef STEPWATCH_DISABLE
#define STEPWATCH_DEVICE_SECTION(...) \
  static_cast<void>(sizeof(::stepwatch::DeviceSection(__VA_ARGS__)))
#else
#define STEPWATCH_DEVICE_SECTION(...)                                        \
  const ::stepwatch::DeviceSection STEPWATCH_DETAIL_JOIN(stepwatch_section_, \
                                                         __COUNTER__)(__VA_ARGS__)
#endif
