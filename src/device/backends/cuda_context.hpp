// One CUDA context: entering it without disturbing the application, and what is kept in it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "base/non_copyable.hpp"
#include "device/backends/cuda_driver.hpp"

namespace stepwatch::detail {

struct CudaEvent {
  CudaDriver::Handle handle = nullptr;
  std::uint64_t generation = 0;  // of its context, which a device reset ends
};

// Never destroyed, and it frees nothing: calling the driver after main() has returned is undefined,
// and no destructor can tell whether it has.
class CudaContext {
 public:
  // While it lasts, the context is current and this thread cannot invalidate a graph capture,
  // whether its own or another thread's.
  class Entered : NonCopyable {
   public:
    explicit Entered(const CudaContext& context);
    ~Entered();

    [[nodiscard]] std::uint64_t generation() const noexcept { return generation_; }

   private:
    static constexpr int kRelaxedCapture = 2;

    const CudaDriver& driver_;
    std::uint64_t generation_;
    bool pushed_ = false;
    int capture_mode_ = kRelaxedCapture;
  };

  static CudaContext& of(const CudaDriver& driver, CudaDriver::Handle handle);
  static CudaContext& primary(const CudaDriver& driver, int ordinal);

  CudaContext(const CudaDriver& driver, CudaDriver::Handle handle)
      : driver_(driver), handle_(handle) {}

  [[nodiscard]] const CudaDriver& driver() const noexcept { return driver_; }
  // Changes when the device is reset. Always 0 before CUDA 12.0.
  [[nodiscard]] std::uint64_t generation() const;

  // These need the context entered.
  [[nodiscard]] int device() const;
  std::unique_ptr<CudaEvent> take_event(std::uint64_t generation);
  // A buffer of twice the L2 cache's size.
  struct EvictionBuffer {
    unsigned long long address = 0;
    std::size_t bytes = 0;
    std::uint64_t generation = 0;
  };
  EvictionBuffer eviction_buffer(std::uint64_t generation);

  void keep_event(std::unique_ptr<CudaEvent> event) noexcept;

 private:
  const CudaDriver& driver_;
  CudaDriver::Handle handle_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<CudaEvent>> events_;
  EvictionBuffer eviction_buffer_;
};

}  // namespace stepwatch::detail
