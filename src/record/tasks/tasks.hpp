// Sections in tasks that take turns on one thread, as asyncio's do. The thread's own stack of
// sections says nothing about them, so each open one has a frame that names its parent.
#pragma once

#include <stepwatch/detail/api.h>

#include <cstdint>
#include <functional>
#include <stepwatch/detail/hot_path.hpp>

namespace stepwatch::detail {

// Identifies the task that the calling thread is running; 0 when it is running none.
using TaskProbe = std::uintptr_t (*)() noexcept;

// Says that the thread's next section or `add` is in a task. From then until the last task's
// section ends, the thread asks `probe` at each section, so C++ sections land in the right task.
// A task with no open section nests under `inherited_frame`, a `Span::frame` of its creator.
STEPWATCH_API void expect_task(ThreadState& thread, TaskProbe probe,
                               std::uint64_t inherited_frame) noexcept;
STEPWATCH_API bool frame_is_open(ThreadState& thread, std::uint64_t frame) noexcept;

// A task can end with an operation open. Call the result then, from any thread, before its identity
// is given to another.
STEPWATCH_API std::function<void()> task_ender(ThreadState& thread, std::uintptr_t task);

}  // namespace stepwatch::detail
