// The two registers that the hot path reads: the cycle counter and the thread pointer.
#pragma once

#include <stepwatch/detail/api.h>

#include <cstdint>

// Saves a call to __tls_get_addr in shared libraries. Other C libraries refuse it under dlopen.
#ifdef __GLIBC__
#define STEPWATCH_THREAD_LOCAL __attribute__((tls_model("initial-exec"))) __thread
#else
#define STEPWATCH_THREAD_LOCAL __thread
#endif

namespace stepwatch::detail {

using Ticks = std::uint64_t;

// Where there is no counter this gives 0, and the clock never selects it.
STEPWATCH_ALWAYS_INLINE Ticks read_counter() noexcept {
#ifdef __x86_64__
  return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
  Ticks ticks = 0;
  asm volatile("mrs %0, cntvct_el0" : "=r"(ticks));
  return ticks;
#else
  return 0;
#endif
}

// Volatile, because a compiler may otherwise keep the value across a coroutine's change of thread.
STEPWATCH_ALWAYS_INLINE std::uintptr_t thread_identity() noexcept {
  std::uintptr_t identity = 0;  // NOLINT(misc-const-correctness): written by the asm
#ifdef __x86_64__
  asm volatile("mov %%fs:0, %0" : "=r"(identity));
#elif defined(__aarch64__)
  asm volatile("mrs %0, tpidr_el0" : "=r"(identity));
#else
  identity = reinterpret_cast<std::uintptr_t>(__builtin_thread_pointer());
#endif
  return identity;
}

// Nanoseconds a tick, as a fixed-point number with this many bits of fraction. That allows counters
// down to 8 MHz, and intervals of half a year at 4 GHz.
inline constexpr unsigned kScaleBits = 56;

// Shifted first, so that the result is just the product's high word.
STEPWATCH_ALWAYS_INLINE std::uint64_t scale_ticks(Ticks ticks, std::uint64_t scale) noexcept {
  return static_cast<std::uint64_t>(
      (static_cast<__uint128_t>(ticks << (64 - kScaleBits)) * scale) >> 64U);
}

}  // namespace stepwatch::detail
