// What the kernel and the C library know of this process's threads.
#pragma once

#include <stepwatch/detail/api.h>

#include <cstdint>
#include <optional>

#include "system/stacks/python_interpreter.hpp"

namespace stepwatch::detail {

// Absent once the thread has ended.
std::optional<std::uint64_t> cpu_time_ns_of(std::uint32_t thread);

struct SchedulerState {
  bool is_ready = false;  // on a core, or waiting for one
  // The first argument of the system call that it sleeps in, which for a lock is the address.
  // Some sandboxes do not tell.
  Address waits_at = 0;
};
// Opens a file of /proc for a moment, since the program could close or reuse one that stayed open.
std::optional<SchedulerState> scheduler_state_of(std::uint32_t thread);
// False where /proc is missing, or numbers the threads of another namespace.
STEPWATCH_API bool proc_shows_own_threads();

// Where the C library keeps the kernel's id, in what a pthread_t points to.
std::optional<Offset> kernel_id_offset();

}  // namespace stepwatch::detail
