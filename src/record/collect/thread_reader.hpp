// The collector's view of one thread: what it recorded since the last look.
#pragma once

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "data/recorded_totals.hpp"
#include "record/collect/profiler_samples.hpp"
#include "record/thread_tree.hpp"

namespace stepwatch::detail {

class ThreadReader {
 public:
  explicit ThreadReader(std::shared_ptr<ThreadTree> tree) : tree_(std::move(tree)) {}

  [[nodiscard]] std::shared_ptr<const ThreadTree> tree() const noexcept { return tree_; }
  [[nodiscard]] bool is_finished() const noexcept { return tree_->is_finished(); }
  // Makes the thread look at its recorder's settings again.
  void interrupt() const noexcept { tree_->leave_fast_path(); }
  // True when the thread will never have more to give.
  bool collect(Delta& into, SamplesBySlot& profilers);
  // A profiler's operations that were started by name and are on the thread's stack.
  [[nodiscard]] std::vector<const TreeNode*> open_operations(Slot slot) const;
  [[nodiscard]] std::uint64_t kernel_id() const noexcept { return tree_->kernel_id(); }
  [[nodiscard]] bool is_mine() const noexcept { return tree_->is_mine(); }
  void list_open_spans(std::vector<OpenSpans>& into) const;
  // Those that ended at `since_ns` or later, newest first. Gives the time from which none is
  // missing.
  std::uint64_t list_recent_calls(std::uint64_t since_ns, std::vector<RecentCall>& into) const;

 private:
  ThreadGroup choose_group(bool finished, Delta& into);
  void add_samples(const TreeNode& node, const DurationStats& added, RecordedTotals& into,
                   SamplesBySlot& profilers) const;
  bool read_whole(const TreeNode& node, DurationStats& copy) const;

  std::shared_ptr<ThreadTree> tree_;
  bool own_group_in_use_ = false;
  std::uint64_t overwritten_calls_ = 0;
};

}  // namespace stepwatch::detail
