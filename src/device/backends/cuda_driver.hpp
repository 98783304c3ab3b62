// The few parts of the CUDA driver API that are used, so that building needs no CUDA toolkit.
#pragma once

#include <cstddef>

namespace stepwatch::detail {

struct CudaDriver {
  using Handle = void*;
  using Result = int;

  static constexpr Result kSuccess = 0;
  static constexpr Result kNotInitialized = 3;
  static constexpr Result kStubLibrary = 34;
  static constexpr Result kNoDevice = 100;
  static constexpr Result kNotReady = 600;
  static constexpr Result kCaptureImplicit = 906;

  // Loads the driver, and starts it unless the application has. Throws an Error that says what is
  // missing.
  CudaDriver();

  // Throws an Error that names the call and the result.
  void check(Result result, const char* call) const;

  int device_count = 0;

  Result (*error_name)(Result, const char**) = nullptr;
  Result (*get_device)(int*, int) = nullptr;
  Result (*device_attribute)(int*, int, int) = nullptr;
  Result (*retain_primary_context)(Handle*, int) = nullptr;
  Result (*current_context)(Handle*) = nullptr;
  Result (*push_context)(Handle) = nullptr;
  Result (*pop_context)(Handle*) = nullptr;
  Result (*context_device)(int*) = nullptr;
  Result (*context_id)(Handle, unsigned long long*) = nullptr;  // null before CUDA 12.0
  Result (*stream_context)(Handle, Handle*) = nullptr;
  Result (*stream_is_capturing)(Handle, int*) = nullptr;
  Result (*exchange_capture_mode)(int*) = nullptr;
  Result (*create_event)(Handle*, unsigned) = nullptr;
  Result (*record_event)(Handle, Handle) = nullptr;
  Result (*query_event)(Handle) = nullptr;
  Result (*wait_for_event)(Handle) = nullptr;
  Result (*elapsed_ms)(float*, Handle, Handle) = nullptr;
  Result (*allocate)(unsigned long long*, std::size_t) = nullptr;
  Result (*fill_async)(unsigned long long, unsigned char, std::size_t, Handle) = nullptr;
  // Null before CUDA 11.2.
  Result (*device_pool)(Handle*, int) = nullptr;
  Result (*get_pool_attribute)(Handle, int, void*) = nullptr;
  Result (*set_pool_attribute)(Handle, int, void*) = nullptr;
};

}  // namespace stepwatch::detail
