// The OpenCL back end: an event is a marker, and a time is the difference of two markers' ends.
#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <stepwatch/stream.hpp>
#include <string>

#include "base/shared_library.hpp"
#include "base/waiting.hpp"
#include "device/backends/backend_cache.hpp"
#include "device/stream.hpp"

namespace stepwatch {
namespace {

// The few parts of OpenCL 1.2 that are used, so that building needs no OpenCL headers.
struct OpenCl {
  using Handle = void*;
  using Status = std::int32_t;
  using GetInfo = Status(Handle, std::uint32_t, std::size_t, void*, std::size_t*);

  static constexpr std::uint32_t kQueueContext = 0x1090;
  static constexpr std::uint32_t kQueueDevice = 0x1091;
  static constexpr std::uint32_t kQueueProperties = 0x1093;
  static constexpr std::uint32_t kDeviceMaxAllocation = 0x1010;
  static constexpr std::uint32_t kDeviceCacheSize = 0x101E;
  static constexpr std::uint32_t kDeviceName = 0x102B;
  static constexpr std::uint32_t kEventStatus = 0x11D3;
  static constexpr std::uint32_t kProfilingEnd = 0x1283;
  static constexpr std::uint64_t kOutOfOrder = 1;
  static constexpr std::uint64_t kProfilingEnabled = 2;
  static constexpr std::uint64_t kReadWrite = 1;

  OpenCl() {
    const detail::SharedLibrary library("libOpenCL.so.1", "OpenCL is not installed");
    library.require("clGetCommandQueueInfo", queue_info);
    library.require("clGetDeviceInfo", device_info);
    library.require("clGetEventInfo", event_info);
    library.require("clGetEventProfilingInfo", profiling_info);
    library.require("clRetainCommandQueue", retain_queue);
    library.require("clReleaseCommandQueue", release_queue);
    library.require("clReleaseEvent", release_event);
    library.require("clReleaseMemObject", release_buffer);
    library.require("clFlush", flush);
    library.require("clEnqueueMarkerWithWaitList", enqueue_marker);
    library.require("clWaitForEvents", wait_for_events);
    library.require("clCreateBuffer", create_buffer);
    library.require("clEnqueueFillBuffer", fill_buffer);
  }

  static void check(Status status, const char* action) {
    if (status < 0)
      throw Error(std::string("OpenCL could not ") + action + ": error " + std::to_string(status));
  }

  template <class Value>
  static Value info(GetInfo* get, Handle handle, std::uint32_t name, const char* action) {
    Value value{};
    check(get(handle, name, sizeof(Value), static_cast<void*>(&value), nullptr), action);
    return value;
  }

  GetInfo* queue_info = nullptr;
  GetInfo* device_info = nullptr;
  GetInfo* event_info = nullptr;
  GetInfo* profiling_info = nullptr;
  Status (*retain_queue)(Handle) = nullptr;
  Status (*release_queue)(Handle) = nullptr;
  Status (*release_event)(Handle) = nullptr;
  Status (*release_buffer)(Handle) = nullptr;
  Status (*flush)(Handle) = nullptr;
  Status (*enqueue_marker)(Handle, std::uint32_t, const Handle*, Handle*) = nullptr;
  Status (*wait_for_events)(std::uint32_t, const Handle*) = nullptr;
  Handle (*create_buffer)(Handle, std::uint64_t, std::size_t, void*, Status*) = nullptr;
  Status (*fill_buffer)(Handle, Handle, const void*, std::size_t, std::size_t, std::size_t,
                        std::uint32_t, const Handle*, Handle*) = nullptr;
};

class OpenClEvents : public detail::KnownBackend {
 public:
  OpenClEvents(const OpenCl& cl, void* queue) : cl_(cl), queue_(queue) {
    const auto properties = ask_queue<std::uint64_t>(OpenCl::kQueueProperties);
    if ((properties & OpenCl::kProfilingEnabled) == 0) {
      throw Error("the OpenCL queue has no profiling: create it with CL_QUEUE_PROFILING_ENABLE");
    }
    if ((properties & OpenCl::kOutOfOrder) != 0) {
      throw Error(
          "the OpenCL queue runs out of order, so two markers do not enclose the work between "
          "them");
    }
    static std::atomic<unsigned> queues{0};
    label_ = "opencl queue " + std::to_string(queues++) + " (" +
             ask_device<std::array<char, 1024>>(OpenCl::kDeviceName).data() + ")";
    OpenCl::check(cl_.retain_queue(queue_), "retain the queue");
  }

  ~OpenClEvents() override {
    if (!EventBackend::is_usable()) return;
    detail::run_wait([&] {
      if (eviction_buffer_ != nullptr) cl_.release_buffer(eviction_buffer_);
      cl_.release_queue(queue_);
    });
  }

  [[nodiscard]] std::string label() const override { return label_; }

  // OpenCL cannot reuse an event.
  Event record(Event spare) override {
    Event marker = nullptr;
    detail::run_wait([&] {
      OpenCl::check(cl_.enqueue_marker(queue_, 0, nullptr, &marker), "enqueue a marker");
      if (spare != nullptr) cl_.release_event(spare);
    });
    return marker;
  }

  bool is_done(Event event) override {
    constexpr OpenCl::Status kComplete = 0;
    constexpr OpenCl::Status kQueued = 3;
    return detail::run_blocking([&] {
      const auto status = OpenCl::info<OpenCl::Status>(cl_.event_info, event, OpenCl::kEventStatus,
                                                       "query an event");
      OpenCl::check(status, "run the timed work");
      // Only a flush, which does not wait, makes sure that a command reaches the device at all.
      if (status == kQueued) OpenCl::check(cl_.flush(queue_), "flush the queue");
      return status == kComplete;
    });
  }

  bool wait(Event event) override {
    detail::run_wait([&] { OpenCl::check(cl_.wait_for_events(1, &event), "run the timed work"); });
    return true;
  }

  Seconds elapsed(Event start, Event end) override {
    const std::uint64_t ns = detail::run_blocking([&] { return end_ns(end) - end_ns(start); });
    return std::chrono::nanoseconds(static_cast<std::int64_t>(ns));
  }

  std::optional<std::uint64_t> timestamp_ns(Event event) override {
    return detail::run_blocking([&] { return end_ns(event); });
  }

  void destroy(Event event) noexcept override {
    detail::run_wait([&] { cl_.release_event(event); });
  }

  bool evict_cache() override {
    detail::run_wait([&] {
      std::call_once(made_buffer_, [this] { make_eviction_buffer(); });
      const std::uint32_t zero = 0;
      OpenCl::check(cl_.fill_buffer(queue_, eviction_buffer_, &zero, sizeof zero, 0,
                                    eviction_bytes_, 0, nullptr, nullptr),
                    "empty the cache");
    });
    return true;
  }

 private:
  template <class Value>
  [[nodiscard]] Value ask_queue(std::uint32_t name) const {
    return OpenCl::info<Value>(cl_.queue_info, queue_, name, "use the queue");
  }

  template <class Value>
  [[nodiscard]] Value ask_device(std::uint32_t name) const {
    return OpenCl::info<Value>(cl_.device_info, ask_queue<void*>(OpenCl::kQueueDevice), name,
                               "query the device");
  }

  [[nodiscard]] std::uint64_t end_ns(Event event) const {
    return OpenCl::info<std::uint64_t>(cl_.profiling_info, event, OpenCl::kProfilingEnd,
                                       "read a marker's time");
  }

  void make_eviction_buffer() {
    // Some devices give the size of an inner cache only.
    constexpr std::uint64_t kAtLeast = std::uint64_t{128} << 20U;
    const std::uint64_t wanted =
        std::max(kAtLeast, 2 * ask_device<std::uint64_t>(OpenCl::kDeviceCacheSize));
    eviction_bytes_ =
        std::min(wanted, ask_device<std::uint64_t>(OpenCl::kDeviceMaxAllocation)) / 4 * 4;
    OpenCl::Status status = 0;
    eviction_buffer_ = cl_.create_buffer(ask_queue<void*>(OpenCl::kQueueContext),
                                         OpenCl::kReadWrite, eviction_bytes_, nullptr, &status);
    OpenCl::check(status, "allocate a buffer to empty the cache with");
  }

  const OpenCl& cl_;
  void* queue_;
  std::string label_;
  std::once_flag made_buffer_;
  void* eviction_buffer_ = nullptr;
  std::size_t eviction_bytes_ = 0;
};

}  // namespace

Stream opencl_queue(void* queue) {
  if (queue == nullptr) throw Error("the OpenCL queue is null");
  return detail::run_blocking([&] {
    const auto& cl = detail::one_for_this_process<OpenCl>();
    auto& known = detail::one_for_this_process<detail::BackendCache<void*, OpenClEvents>>();
    return Stream(known.find_or(queue, [&] { return std::make_shared<OpenClEvents>(cl, queue); }));
  });
}

}  // namespace stepwatch
