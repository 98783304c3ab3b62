// The kernel's id of the calling thread. glibc has `gettid` only from 2.30.
#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>

namespace stepwatch::detail {

inline std::uint32_t own_thread_id() noexcept {
  return static_cast<std::uint32_t>(::syscall(SYS_gettid));
}

}  // namespace stepwatch::detail
