// Tells the core which asyncio (or trio, or other) task is running, and which section made it.
#pragma once

#include <Python.h>

#include <cstdint>
#include <stepwatch/detail/hot_path.hpp>

namespace stepwatch::python {

// An event loop installs its async generator hooks while it runs, and gives each task a context.
inline std::uintptr_t task_of(const PyThreadState* state) noexcept {
  return state->async_gen_firstiter != nullptr ? reinterpret_cast<std::uintptr_t>(state->context)
                                               : 0;
}

// An open section of a task. A context variable holds the innermost, so new tasks inherit it.
struct TaskLink;

bool init_task_context();

// Call before a section or an `add` in a task.
void announce_task(detail::ThreadState& thread) noexcept;

// Call when a task starts an operation by name: it may end, as when cancelled, without the stop.
void watch_for_end_of_task(detail::ThreadState& thread);

// Null when out of memory; the section then only lacks children in other tasks.
TaskLink* push_task_link(std::uint64_t frame) noexcept;
void close_task_link(TaskLink* link) noexcept;

}  // namespace stepwatch::python
