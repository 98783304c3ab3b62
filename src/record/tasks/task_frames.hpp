// The open sections of one thread's tasks. See tasks.hpp.
#pragma once

#include <cstdint>
#include <unordered_map>

#include "base/clock.hpp"
#include "record/tasks/coverage.hpp"
#include "record/tasks/tasks.hpp"
#include "record/tree_node.hpp"

namespace stepwatch::detail {

class TaskFrames {
 public:
  // Where a new section goes.
  struct Place {
    std::uintptr_t task = 0;
    std::uint64_t parent_frame = 0;  // 0 when the parent is the thread's own section
    TreeNode* parent = nullptr;
  };

  void expect(TaskProbe probe, std::uint64_t inherited_frame) noexcept;
  [[nodiscard]] bool active() const noexcept { return probe_ != nullptr; }
  [[nodiscard]] bool is_open(std::uint64_t frame) const noexcept { return frames_.contains(frame); }

  Place locate(TreeNode& thread_section) noexcept;
  // Moves a place to beside its parent. False when that is no open frame.
  bool step_out(Place& place) noexcept;
  // Its identity may be given to another, while a frame of its own is still open.
  void forget(std::uintptr_t task) noexcept { innermost_.erase(task); }
  std::uint64_t open(const Place& place, TreeNode& node, Ticks now);
  // Gives the time in the frame's children. Those that ran side by side count once.
  std::uint64_t close(std::uint64_t frame, Ticks now, const Clock& clock) noexcept;
  void credit_added_time(const Place& place, std::uint64_t ns) noexcept;

 private:
  struct Frame {
    Place place;
    TreeNode* node = nullptr;
    Coverage children;
    std::uint64_t added_ns = 0;
  };

  Frame* find(std::uint64_t frame) noexcept;
  Coverage* siblings_at(const Place& place) noexcept;

  TaskProbe probe_ = nullptr;
  std::uint64_t inherited_ = 0;
  std::unordered_map<std::uint64_t, Frame> frames_;
  std::unordered_map<std::uintptr_t, std::uint64_t> innermost_;  // by task
};

}  // namespace stepwatch::detail
