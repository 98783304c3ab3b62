#include "device/backends/cuda_context.hpp"

#include <map>
#include <new>
#include <stepwatch/error.hpp>
#include <string>
#include <utility>

#include "base/forks.hpp"

namespace stepwatch::detail {
namespace {

struct CudaContexts {
  std::mutex mutex;
  std::map<CudaDriver::Handle, CudaContext> by_handle;
  std::map<int, CudaDriver::Handle> primaries;
};

}  // namespace

CudaContext::Entered::Entered(const CudaContext& context)
    : driver_(context.driver_), generation_(context.generation()) {
  CudaDriver::Handle current = nullptr;
  driver_.check(driver_.current_context(&current), "cuCtxGetCurrent");
  if (current != context.handle_) {
    driver_.check(driver_.push_context(context.handle_), "cuCtxPushCurrent");
    pushed_ = true;
  }
  const CudaDriver::Result result = driver_.exchange_capture_mode(&capture_mode_);
  if (result != CudaDriver::kSuccess && pushed_) driver_.pop_context(&current);
  driver_.check(result, "cuThreadExchangeStreamCaptureMode");
}

CudaContext::Entered::~Entered() {
  driver_.exchange_capture_mode(&capture_mode_);
  CudaDriver::Handle popped = nullptr;
  if (pushed_) driver_.pop_context(&popped);
}

CudaContext& CudaContext::of(const CudaDriver& driver, CudaDriver::Handle handle) {
  auto& contexts = one_for_this_process<CudaContexts>();
  const std::scoped_lock lock(contexts.mutex);
  return contexts.by_handle.try_emplace(handle, driver, handle).first->second;
}

CudaContext& CudaContext::primary(const CudaDriver& driver, int ordinal) {
  if (ordinal < 0 || ordinal >= driver.device_count) {
    throw Error("there is no cuda:" + std::to_string(ordinal) + ": the number of GPUs visible is " +
                std::to_string(driver.device_count));
  }
  auto& contexts = one_for_this_process<CudaContexts>();
  std::unique_lock lock(contexts.mutex);
  CudaDriver::Handle& known = contexts.primaries[ordinal];
  unsigned long long generation = 0;
  const bool alive =
      known != nullptr && (driver.context_id == nullptr ||
                           driver.context_id(known, &generation) == CudaDriver::kSuccess);
  if (!alive) {
    int device = 0;
    driver.check(driver.get_device(&device, ordinal), "cuDeviceGet");
    driver.check(driver.retain_primary_context(&known, device), "cuDevicePrimaryCtxRetain");
  }
  CudaDriver::Handle handle = known;
  lock.unlock();
  return of(driver, handle);
}

std::uint64_t CudaContext::generation() const {
  unsigned long long id = 0;
  if (driver_.context_id != nullptr) driver_.check(driver_.context_id(handle_, &id), "cuCtxGetId");
  return id;
}

int CudaContext::device() const {
  int device = 0;
  driver_.check(driver_.context_device(&device), "cuCtxGetDevice");
  return device;
}

std::unique_ptr<CudaEvent> CudaContext::take_event(std::uint64_t generation) {
  for (const std::scoped_lock lock(mutex_); !events_.empty();) {
    std::unique_ptr<CudaEvent> kept = std::move(events_.back());
    events_.pop_back();
    if (kept->generation == generation) return kept;
  }
  auto event = std::make_unique<CudaEvent>(CudaEvent{.generation = generation});
  driver_.check(driver_.create_event(&event->handle, 0), "cuEventCreate");
  return event;
}

void CudaContext::keep_event(std::unique_ptr<CudaEvent> event) noexcept {
  try {
    const std::scoped_lock lock(mutex_);
    events_.push_back(std::move(event));
  } catch (const std::bad_alloc&) {
    return;
  }
}

CudaContext::EvictionBuffer CudaContext::eviction_buffer(std::uint64_t generation) {
  const std::scoped_lock lock(mutex_);
  if (eviction_buffer_.bytes != 0 && eviction_buffer_.generation == generation)
    return eviction_buffer_;
  constexpr int kL2CacheSize = 38;
  int cache_bytes = 0;
  driver_.check(driver_.device_attribute(&cache_bytes, kL2CacheSize, device()),
                "cuDeviceGetAttribute");
  EvictionBuffer made{.bytes = 2 * static_cast<std::size_t>(cache_bytes), .generation = generation};
  driver_.check(driver_.allocate(&made.address, made.bytes), "cuMemAlloc");
  return eviction_buffer_ = made;
}

}  // namespace stepwatch::detail
