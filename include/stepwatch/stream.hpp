// A stream of work on a device, and the events that time it:
//
//   stepwatch::Stream stream = stepwatch::cuda_stream(my_cuda_stream);
//   stepwatch::Stream own(std::make_shared<MyBackend>());   // any other device
#pragma once

#include <stepwatch/detail/api.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <stepwatch/error.hpp>
#include <stepwatch/manual_clock.hpp>
#include <stepwatch/seconds.hpp>
#include <string>

namespace stepwatch {

struct PeakMemory {
  std::uint64_t bytes = 0;
  std::string source;  // what the figure is of, such as "peak resident memory of the process"
};

// The events of one in-order stream. Only the application's own threads call it, possibly several
// at once, and never with a lock held. A call that fails throws, and costs one interval.
class STEPWATCH_API EventBackend {
 public:
  using Event = void*;

  EventBackend();
  EventBackend(const EventBackend&) = delete;
  EventBackend& operator=(const EventBackend&) = delete;
  EventBackend(EventBackend&&) = delete;
  EventBackend& operator=(EventBackend&&) = delete;
  virtual ~EventBackend();

  // Names the stream in reports.
  [[nodiscard]] virtual std::string label() const = 0;
  // Marks the point after the work queued so far, without waiting. `spare` is null, or a finished
  // event to reuse or free. While the stream is captured into a graph, this records nothing and
  // gives null; then, and when it throws, `spare` is still the caller's.
  virtual Event record(Event spare) = 0;
  // Never waits.
  virtual bool is_done(Event event) = 0;
  // For this event alone. False when waiting is not allowed now, as during a capture.
  virtual bool wait(Event event) = 0;
  // Both events are done.
  virtual Seconds elapsed(Event start, Event end) = 0;
  // The event may be unfinished.
  virtual void destroy(Event event) noexcept = 0;

  // Queues work that empties the device's cache, for benchmarks. False when there is no way to.
  virtual bool evict_cache() { return false; }
  virtual std::optional<PeakMemory> peak_memory() { return std::nullopt; }
  virtual void reset_peak_memory() {}

  // False in a forked child of the process that made it: most drivers do not survive a fork.
  [[nodiscard]] virtual bool is_usable() const noexcept;

 private:
  std::uint64_t forks_;
};

// A shared handle to a back end.
class STEPWATCH_API Stream {
 public:
  // Throws std::invalid_argument for null.
  explicit Stream(std::shared_ptr<EventBackend> backend);

  [[nodiscard]] EventBackend& backend() const noexcept { return *backend_; }
  [[nodiscard]] std::string label() const { return backend_->label(); }
  bool operator==(const Stream&) const = default;

 private:
  std::shared_ptr<EventBackend> backend_;
};

// The host clock, for a CPU, so that one program runs everywhere.
STEPWATCH_API Stream host_stream();
STEPWATCH_API Stream host_stream(const ManualClock& clock);

// A CUstream or cudaStream_t. A default stream (null, legacy or per-thread) is that of `device`, or
// else of the current context. Starts the driver if the application has not. Throws an Error that
// says what is missing. The stream may be destroyed while intervals are pending.
STEPWATCH_API Stream cuda_stream(void* stream = nullptr, std::optional<int> device = std::nullopt);

// An in-order cl_command_queue with profiling enabled. Throws an Error that says what is missing.
STEPWATCH_API Stream opencl_queue(void* queue);

// For the host, the process's peak resident memory. For CUDA, the peak use of the device's memory
// pool, which cudaMallocAsync draws from and cudaMalloc does not. Absent for OpenCL.
STEPWATCH_API std::optional<PeakMemory> peak_memory(const Stream& stream);
STEPWATCH_API void reset_peak_memory(const Stream& stream);

}  // namespace stepwatch
