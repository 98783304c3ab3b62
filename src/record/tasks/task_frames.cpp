#include "record/tasks/task_frames.hpp"

#include <utility>

#include "record/shared_state.hpp"

namespace stepwatch::detail {

void TaskFrames::expect(TaskProbe probe, std::uint64_t inherited_frame) noexcept {
  probe_ = probe;
  inherited_ = inherited_frame;
}

TaskFrames::Frame* TaskFrames::find(std::uint64_t frame) noexcept {
  const auto found = frames_.find(frame);
  return found == frames_.end() ? nullptr : &found->second;
}

// Null when the parent has already ended.
Coverage* TaskFrames::siblings_at(const Place& place) noexcept {
  if (place.parent_frame == 0) return &place.parent->task_children;
  Frame* parent = find(place.parent_frame);
  return parent != nullptr ? &parent->children : nullptr;
}

TaskFrames::Place TaskFrames::locate(TreeNode& thread_section) noexcept {
  Place place{.task = active() ? probe_() : 0, .parent_frame = 0, .parent = &thread_section};
  std::uint64_t candidate = std::exchange(inherited_, 0);
  if (frames_.empty()) probe_ = place.task != 0 ? probe_ : nullptr;
  if (place.task == 0) return place;

  if (const auto own = innermost_.find(place.task); own != innermost_.end())
    candidate = own->second;
  if (const Frame* parent = find(candidate)) {
    place.parent_frame = candidate;
    place.parent = parent->node;
  }
  return place;
}

bool TaskFrames::step_out(Place& place) noexcept {
  const Frame* parent = find(place.parent_frame);
  if (parent == nullptr || siblings_at(parent->place) == nullptr) return false;
  place.parent_frame = parent->place.parent_frame;
  place.parent = parent->place.parent;
  return true;
}

std::uint64_t TaskFrames::open(const Place& place, TreeNode& node, Ticks now) {
  const std::uint64_t frame = next_serial();
  innermost_[place.task] = frame;
  frames_[frame] = {.place = place, .node = &node, .children = {}, .added_ns = 0};
  siblings_at(place)->begin(now);
  return frame;
}

std::uint64_t TaskFrames::close(std::uint64_t frame, Ticks now, const Clock& clock) noexcept {
  Frame closing = frames_.extract(frame).mapped();
  const Place& place = closing.place;
  if (Coverage* siblings = siblings_at(place)) siblings->end(now);

  const auto own = innermost_.find(place.task);
  if (own != innermost_.end() && own->second == frame) {
    const Frame* parent = find(place.parent_frame);
    if (parent != nullptr && parent->place.task == place.task) {
      own->second = place.parent_frame;
    } else {
      innermost_.erase(own);
    }
  }
  return clock.to_ns(closing.children.take(now).covered) + closing.added_ns;
}

void TaskFrames::credit_added_time(const Place& place, std::uint64_t ns) noexcept {
  Frame* parent = find(place.parent_frame);
  (parent != nullptr ? parent->added_ns : place.parent->child_ns) += ns;
}

}  // namespace stepwatch::detail
