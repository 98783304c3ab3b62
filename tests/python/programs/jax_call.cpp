// An XLA operation that calls the function at an address. JAX's own callbacks will not do for a
// computation that lasts a known time: they make it run on the caller's thread.
#include <cstdint>

#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;

static ffi::Error call(std::int64_t address, ffi::AnyBuffer /*after*/,
                       ffi::ResultBuffer<ffi::F32> zero) {
  reinterpret_cast<void (*)()>(address)();
  *zero->typed_data() = 0;
  return ffi::Error::Success();
}

XLA_FFI_DEFINE_HANDLER_SYMBOL(jax_call, call,
                              ffi::Ffi::Bind()
                                  .Attr<std::int64_t>("address")
                                  .Arg<ffi::AnyBuffer>()
                                  .Ret<ffi::Buffer<ffi::F32>>());
