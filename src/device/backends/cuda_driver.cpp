#include "device/backends/cuda_driver.hpp"

#include <stepwatch/error.hpp>
#include <string>

#include "base/forks.hpp"
#include "base/shared_library.hpp"

namespace stepwatch::detail {

CudaDriver::CudaDriver() {
  const SharedLibrary library("libcuda.so.1", "CUDA is not available: there is no NVIDIA driver");
  Result (*initialize)(unsigned) = nullptr;
  Result (*count_devices)(int*) = nullptr;
  // Each symbol is the version that its prototype was written for. A bare name is the oldest
  // version, and some later ones take other arguments.
  library.require("cuInit", initialize);
  library.require("cuDeviceGetCount", count_devices);
  library.require("cuGetErrorName", error_name);
  library.require("cuDeviceGet", get_device);
  library.require("cuDeviceGetAttribute", device_attribute);
  library.require("cuDevicePrimaryCtxRetain", retain_primary_context);
  library.require("cuCtxGetCurrent", current_context);
  library.require("cuCtxPushCurrent_v2", push_context);
  library.require("cuCtxPopCurrent_v2", pop_context);
  library.require("cuCtxGetDevice", context_device);
  library.require("cuStreamGetCtx", stream_context);
  library.require("cuStreamIsCapturing", stream_is_capturing);
  library.require("cuThreadExchangeStreamCaptureMode", exchange_capture_mode);
  library.require("cuEventCreate", create_event);
  library.require("cuEventRecord", record_event);
  library.require("cuEventQuery", query_event);
  library.require("cuEventSynchronize", wait_for_event);
  library.require("cuMemAlloc_v2", allocate);
  library.require("cuMemsetD8Async", fill_async);
  if (!library.find("cuEventElapsedTime_v2", elapsed_ms))
    library.require("cuEventElapsedTime", elapsed_ms);
  library.find("cuCtxGetId", context_id);
  if (library.find("cuDeviceGetMemPool", device_pool)) {
    library.require("cuMemPoolGetAttribute", get_pool_attribute);
    library.require("cuMemPoolSetAttribute", set_pool_attribute);
  }

  Result result = count_devices(&device_count);
  if (result == kNotInitialized) {
    result = initialize(0);
    if (result == kSuccess) result = count_devices(&device_count);
  }
  if (result == kStubLibrary) {
    throw Error("CUDA is not available: libcuda.so.1 is the toolkit's stub, and not a driver");
  }
  if (result == kNoDevice || (result == kSuccess && device_count == 0)) {
    throw Error("CUDA is not available: the driver finds no GPU; check CUDA_VISIBLE_DEVICES");
  }
  if (result == kNotInitialized && fork_depth.load() > 0) {
    throw Error("CUDA is not available in a process that was forked after CUDA had started");
  }
  check(result, "cuInit");
}

void CudaDriver::check(Result result, const char* call) const {
  if (result == kSuccess) return;
  const char* name = nullptr;
  if (error_name(result, &name) != kSuccess || name == nullptr) name = "an unknown error";
  throw Error(std::string(call) + " gave " + name + " (" + std::to_string(result) + ")");
}

}  // namespace stepwatch::detail
