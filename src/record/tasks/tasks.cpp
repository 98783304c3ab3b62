#include "record/tasks/tasks.hpp"

#include "record/thread_tree.hpp"

namespace stepwatch::detail {

void expect_task(ThreadState& thread, TaskProbe probe, std::uint64_t inherited_frame) noexcept {
  ThreadTree& tree = ThreadTree::of(thread);
  if (!tree.tasks().active()) tree.leave_fast_path();
  tree.tasks().expect(probe, inherited_frame);
}

std::function<void()> task_ender(ThreadState& thread, std::uintptr_t task) {
  return [weak = ThreadTree::of(thread).weak_from_this(), task] {
    if (const auto tree = weak.lock()) tree->post_ended_task(task);
  };
}

bool frame_is_open(ThreadState& thread, std::uint64_t frame) noexcept {
  return ThreadTree::of(thread).tasks().is_open(frame);
}

}  // namespace stepwatch::detail
