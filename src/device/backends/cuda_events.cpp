// The CUDA back end, on the driver API.
#include <cstdint>
#include <stepwatch/stream.hpp>
#include <thread>
#include <tuple>

#include "base/text.hpp"
#include "base/waiting.hpp"
#include "device/backends/backend_cache.hpp"
#include "device/backends/cuda_context.hpp"
#include "device/stream.hpp"

namespace stepwatch {
namespace {

using detail::CudaContext;
using detail::CudaDriver;
using detail::CudaEvent;
using detail::run_blocking;

constexpr std::uintptr_t kLegacyStream = 1;
constexpr std::uintptr_t kPerThreadStream = 2;

std::uintptr_t number_of(void* stream) { return reinterpret_cast<std::uintptr_t>(stream); }

bool is_default(void* stream) { return number_of(stream) <= kPerThreadStream; }

std::string stream_name(void* stream) {
  if (number_of(stream) <= kLegacyStream) return "default stream";
  if (number_of(stream) == kPerThreadStream) return "per-thread stream";
  return "stream 0x" + detail::number_text(number_of(stream), 16);
}

// Only record() and evict_cache() touch the stream, which may be gone by the time of a poll. Any
// call of the driver can block: on a full queue, or on a lock that another thread's call holds.
class CudaEvents : public detail::KnownBackend {
 public:
  CudaEvents(CudaContext& context, void* stream)
      : context_(context), driver_(context.driver()), stream_(stream) {
    const CudaContext::Entered entered(context_);
    generation_ = entered.generation();
    device_ = context_.device();
  }

  [[nodiscard]] detail::StreamTraits traits() const override {
    return {.may_be_destroyed = !is_default(stream_)};
  }

  [[nodiscard]] std::string label() const override {
    return "cuda:" + std::to_string(device_) + " " + stream_name(stream_);
  }

  Event record(Event spare) override {
    return run_blocking([&] { return record_in_place_of(static_cast<CudaEvent*>(spare)); });
  }

  bool is_done(Event event) override {
    return run_blocking([&] {
      const CudaContext::Entered entered(context_);
      const CudaDriver::Result result = driver_.query_event(live_handle(event, entered));
      if (result != CudaDriver::kNotReady) driver_.check(result, "cuEventQuery");
      return result == CudaDriver::kSuccess;
    });
  }

  bool wait(Event event) override {
    detail::run_wait([&] {
      const CudaContext::Entered entered(context_);
      driver_.check(driver_.wait_for_event(live_handle(event, entered)), "cuEventSynchronize");
    });
    return true;
  }

  Seconds elapsed(Event start, Event end) override {
    return run_blocking([&] {
      const CudaContext::Entered entered(context_);
      float milliseconds = 0;
      driver_.check(
          driver_.elapsed_ms(&milliseconds, live_handle(start, entered), live_handle(end, entered)),
          "cuEventElapsedTime");
      return std::chrono::duration<double, std::milli>(milliseconds);
    });
  }

  // CUDA allows an unfinished event to be recorded again.
  void destroy(Event event) noexcept override {
    context_.keep_event(std::unique_ptr<CudaEvent>(static_cast<CudaEvent*>(event)));
  }

  bool evict_cache() override {
    return run_blocking([&] {
      const CudaContext::Entered entered(context_);
      if (is_capturing(entered)) return false;
      const CudaContext::EvictionBuffer buffer = context_.eviction_buffer(entered.generation());
      driver_.check(driver_.fill_async(buffer.address, 0, buffer.bytes, stream_),
                    "cuMemsetD8Async");
      return true;
    });
  }

  std::optional<PeakMemory> peak_memory() override {
    if (driver_.device_pool == nullptr) return std::nullopt;
    PeakMemory peak{.source = "peak use of the CUDA memory pool"};
    use_pool(driver_.get_pool_attribute, peak.bytes);
    return peak;
  }

  void reset_peak_memory() override {
    std::uint64_t zero = 0;
    if (driver_.device_pool != nullptr) use_pool(driver_.set_pool_attribute, zero);
  }

 private:
  CudaEvent* record_in_place_of(CudaEvent* spare) {
    const CudaContext::Entered entered(context_);
    if (is_capturing(entered)) return nullptr;
    if (spare != nullptr && spare->generation == entered.generation()) {
      driver_.check(driver_.record_event(spare->handle, stream_), "cuEventRecord");
      return spare;
    }
    std::unique_ptr<CudaEvent> event = context_.take_event(entered.generation());
    try {
      driver_.check(driver_.record_event(event->handle, stream_), "cuEventRecord");
    } catch (const Error&) {
      context_.keep_event(std::move(event));
      throw;
    }
    delete spare;
    return event.release();
  }

  // A handle from before a reset is dead, and the driver may crash on it.
  static CudaDriver::Handle live_handle(Event event, const CudaContext::Entered& entered) {
    const auto& own = *static_cast<const CudaEvent*>(event);
    if (own.generation != entered.generation()) throw Error("the device was reset");
    return own.handle;
  }

  [[nodiscard]] bool is_capturing(const CudaContext::Entered& entered) const {
    if (!is_default(stream_) && entered.generation() != generation_)
      throw Error("a device reset destroyed the stream");
    int status = 0;
    const CudaDriver::Result result = driver_.stream_is_capturing(stream_, &status);
    // Another stream is being captured, and any use of the legacy stream would break that.
    if (result == CudaDriver::kCaptureImplicit) return true;
    driver_.check(result, "cuStreamIsCapturing");
    return status != 0;
  }

  void use_pool(CudaDriver::Result (*access)(CudaDriver::Handle, int, void*),
                std::uint64_t& value) {
    constexpr int kUsedPeak = 8;
    detail::run_wait([&] {
      const CudaContext::Entered entered(context_);
      CudaDriver::Handle pool = nullptr;
      driver_.check(driver_.device_pool(&pool, device_), "cuDeviceGetMemPool");
      driver_.check(access(pool, kUsedPeak, &value), "the memory pool");
    });
  }

  CudaContext& context_;
  const CudaDriver& driver_;
  void* stream_;
  std::uint64_t generation_ = 0;
  int device_ = 0;
};

CudaContext& context_of(const CudaDriver& driver, void* stream, std::optional<int> device) {
  if (is_default(stream) && device) return CudaContext::primary(driver, *device);
  CudaDriver::Handle handle = nullptr;
  if (is_default(stream)) {
    driver.check(driver.current_context(&handle), "cuCtxGetCurrent");
  } else {
    driver.check(driver.stream_context(stream, &handle), "cuStreamGetCtx");
  }
  // With no current context, the runtime too would use device 0.
  return handle != nullptr ? CudaContext::of(driver, handle) : CudaContext::primary(driver, 0);
}

Stream open_cuda_stream(void* stream, std::optional<int> device) {
  CudaContext& context = context_of(detail::one_for_this_process<CudaDriver>(), stream, device);
  using Key = std::tuple<const CudaContext*, std::uint64_t, std::uintptr_t, std::thread::id>;
  // Null is the legacy stream.
  const std::uintptr_t number = std::max(number_of(stream), kLegacyStream);
  const Key key(&context, context.generation(), number,
                number == kPerThreadStream ? std::this_thread::get_id() : std::thread::id());
  auto& known = detail::one_for_this_process<detail::BackendCache<Key, CudaEvents>>();
  return Stream(known.find_or(key, [&] { return std::make_shared<CudaEvents>(context, stream); }));
}

}  // namespace

Stream cuda_stream(void* stream, std::optional<int> device) {
  return run_blocking([&] { return open_cuda_stream(stream, device); });
}

}  // namespace stepwatch
