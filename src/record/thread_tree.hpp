// One thread's call tree in one recorder, and every way of recording into it but the inline one.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <stepwatch/detail/hot_path.hpp>
#include <stepwatch/detail/recording.hpp>
#include <unordered_map>

#include "base/containers/mailbox.hpp"
#include "base/containers/published_list.hpp"
#include "data/figures.hpp"
#include "record/operations/named_spans.hpp"
#include "record/shared_state.hpp"
#include "record/steps/paused_calls.hpp"
#include "record/steps/thread_steps.hpp"
#include "record/tasks/task_frames.hpp"
#include "record/thread_counters.hpp"
#include "record/tree_node.hpp"

namespace stepwatch::detail {

enum class Ending : std::uint8_t {
  sample,
  slice,      // counts as time spent, but its sample is made later
  elsewhere,  // a whole call, whose sample another thread makes
  cancel,
};

// Asks the owner to copy a node that changes faster than the collector can read it.
struct CopyRequest {
  const TreeNode* node = nullptr;
  DurationStats* copy = nullptr;
  bool succeeded = false;
  std::atomic<bool> done{false};
};

class ThreadTree : public ThreadState, public std::enable_shared_from_this<ThreadTree> {
 public:
  // The calling thread becomes the owner.
  explicit ThreadTree(std::shared_ptr<SharedState> shared);

  static ThreadTree& of(ThreadState& thread) noexcept { return static_cast<ThreadTree&>(thread); }

  // The owner's calls.
  Span begin(std::string_view name, int layer, Tag tag = {});
  // The two halves of `begin`. Without `start`, it reads the clock.
  TaskFrames::Place locate() noexcept { return tasks_.locate(TreeNode::of(*current.load())); }
  Span open(const TaskFrames::Place& place, std::string_view name, int layer, Tag tag,
            std::optional<Ticks> start);
  // The node that a section begun now would have.
  TreeNode* next_child(std::string_view name) {
    return child_of(*locate().parent, name, kNoLayer, {});
  }
  SpanTimes end(const Span& span, Ticks now, Ending ending) noexcept;
  // Drops a time that is negative or not finite.
  void add(const Name& name, int layer, double seconds, Tag tag = {});
  // A sample whose time was already counted, by a slice or on another thread.
  void record_detached(PathId path, Slot slot, SpanTimes times);
  // A sample whose slices this thread has just ended.
  static void record_sliced(TreeNode& node, SpanTimes times) noexcept;
  void record_request(RequestFigure figure, std::uint64_t ns);
  // Answers other threads' requests, and reopens the fast path if nothing stands against it.
  void serve_requests() noexcept;
  void leave_fast_path() noexcept { fast_owner.store(0); }
  // A range on a thread's stack can only be ended by that thread.
  void end_mirrored_ranges() noexcept { mirror_.pop_to(0); }
  void finish() noexcept;

  ThreadCounters& counter_table() noexcept { return counter_table_; }
  ThreadSteps& steps() noexcept { return steps_; }
  PausedCalls& paused() noexcept { return paused_; }
  TaskFrames& tasks() noexcept { return tasks_; }
  NamedSpans& operations() noexcept { return operations_; }

  // Any thread's calls.
  [[nodiscard]] const std::shared_ptr<SharedState>& shared() const noexcept { return shared_; }
  [[nodiscard]] std::uint64_t serial() const noexcept { return serial_; }
  [[nodiscard]] std::uint64_t kernel_id() const noexcept { return kernel_id_; }
  [[nodiscard]] bool is_mine() const noexcept { return owner_.load() == thread_identity(); }
  [[nodiscard]] bool is_finished() const noexcept { return owner_.load() == 0; }
  [[nodiscard]] bool has_open_spans() const noexcept {
    return current.load() != &root_ || off_stack_.load() != 0;
  }
  [[nodiscard]] const PublishedList<TreeNode>& nodes() const noexcept { return nodes_; }
  // Tells the owner that one of its spans ended on the calling thread.
  void post_ending(const Span& span, Ticks now);
  void post_ended_task(std::uintptr_t task) { ended_tasks_.post(task); }
  void post_copy_request(CopyRequest& request) noexcept;
  // False when the owner has already taken the request.
  bool withdraw_copy_request() noexcept { return copy_request_.exchange(nullptr) != nullptr; }

  // The owner's, or the collector's once the thread has finished.
  void apply_posted_endings() noexcept;

 private:
  struct PostedEnding {
    Span span;
    Ticks now = 0;
  };

  // Null inside an overflow section, where sections are only counted.
  TreeNode* child_of(TreeNode& parent, const Name& name, int layer, Tag tag);
  TreeNode* new_child(TreeNode& parent, std::string_view name, int layer, Tag tag);
  TreeNode& new_node(TreeNode* parent, PathId path, std::uint64_t key, Tag tag = {});
  SpanTimes end_alone(const Span& span, Ticks now, Ending ending) noexcept;
  // Each closes a span and gives the time in its children.
  std::uint64_t pop(TreeNode& node, Ticks now, std::uint64_t parents_share_ns) noexcept;
  std::uint64_t close_frame(const Span& span, Ticks now) noexcept;

  const std::shared_ptr<SharedState> shared_;
  const std::uint64_t serial_ = next_serial();
  const std::uint64_t kernel_id_;
  std::atomic<std::uintptr_t> owner_{thread_identity()};
  PublishedList<TreeNode> nodes_;
  TreeNode& root_;
  Word off_stack_{0};  // open spans of tasks, and those that outlived a section round them
  std::unordered_map<std::uint64_t, TreeNode*> detached_;  // by slot and path
  std::array<std::optional<PathId>, kRequestFields.size()> request_paths_;
  ThreadCounters counter_table_;
  PausedCalls paused_;
  ThreadSteps steps_;
  TaskFrames tasks_;
  NamedSpans operations_{*this};
  ThreadMirror mirror_;
  Mailbox<PostedEnding> posted_endings_;
  Mailbox<std::uintptr_t> ended_tasks_;
  std::atomic<CopyRequest*> copy_request_{nullptr};
};

// Does nothing for a null `thread`, and turns a failure into a counted drop.
template <class Action>
void with_tree(ThreadState* thread, Action action) noexcept {
  if (thread == nullptr) return;
  ThreadTree& tree = ThreadTree::of(*thread);
  tree.shared()->guarded([&] { action(tree); });
}

}  // namespace stepwatch::detail
