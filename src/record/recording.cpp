// The exported recording calls: they check their input, find the tree, and never throw.
#include <algorithm>
#include <stepwatch/detail/recording.hpp>
#include <utility>

#include "base/limits.hpp"
#include "record/tasks/tasks.hpp"
#include "record/thread_tree.hpp"
#include "record/threads.hpp"

namespace stepwatch::detail {
namespace {

// Ends a span on whichever thread calls. Only the owner may touch its tree, so another thread makes
// the sample in its own, without knowing of the span's children, and tells the owner.
SpanTimes end_anywhere(const Span& span, Ending ending) noexcept {
  ThreadTree& tree = ThreadTree::of(*span.thread);
  SharedState& shared = *tree.shared();
  if (shared.closed.load(std::memory_order_relaxed)) return {};
  const Ticks now = shared.clock.now();
  if (tree.is_mine()) {
    tree.apply_posted_endings();
    const SpanTimes times = tree.end(span, now, ending);
    tree.serve_requests();
    return times;
  }
  const std::uint64_t ns = shared.clock.ns_between(span.start, now);
  const SpanTimes times{.ns = ns, .self_ns = ns};
  // Once told, the collector may free a finished thread's tree.
  const std::shared_ptr<ThreadTree> keep_alive = tree.weak_from_this().lock();
  shared.guarded([&] {
    const auto path = static_cast<PathId>(span.node->path);
    const Slot slot = TreeNode::of(*span.node).tag.slot;
    tree.post_ending(span, now);
    ThreadTree* own = ending == Ending::sample ? own_tree(tree.shared()) : nullptr;
    if (own != nullptr) own->record_detached(path, slot, times);
  });
  return times;
}

}  // namespace

inline namespace layout1 {

Span begin_slowly(ThreadState& thread, std::string_view text, int layer) noexcept {
  return begin_tagged_slowly(thread, text, layer, {});
}

void end_slowly(ThreadState& thread, Node& node, Ticks start, std::uint64_t frame) noexcept {
  end_anywhere({.thread = &thread, .node = &node, .start = start, .frame = frame}, Ending::sample);
}

bool count_slowly(Node& node, unsigned bucket) noexcept {
  return TreeNode::of(node).count_in(bucket);
}

void widen_extremes(Node& node, std::uint64_t ns) noexcept {
  TreeNode::of(node).widen_extremes(ns);
}

void bump_slowly(ThreadState& thread, std::string_view text, std::uint64_t key,
                 std::uint64_t amount) noexcept {
  with_tree(&thread, [&](ThreadTree& tree) {
    tree.counter_table().bump(Name(text, Prehashed{key}), {.whole = amount, .real = 0});
  });
}

}  // namespace layout1

void end_metered_span(const Span& span, const Cost& cost) noexcept {
  if (span.node == nullptr) return;
  // Once the span has ended on another thread, its tree may be freed.
  const ThreadTree& tree = ThreadTree::of(*span.thread);
  const std::shared_ptr<SharedState> keep_alive = tree.is_mine() ? nullptr : tree.shared();
  SharedState& shared = *tree.shared();
  if (shared.closed.load()) return;
  const auto path = static_cast<PathId>(span.node->path);
  const SpanTimes times = end_anywhere(span, Ending::sample);
  shared.guarded([&] { shared.add_metered_call({.path = path, .cost = cost, .ns = times.ns}); });
}

void cancel_span(const Span& span) noexcept {
  if (span.node != nullptr) end_anywhere(span, Ending::cancel);
}

void end_slice(const Span& span, Slices& slices) noexcept {
  if (span.node == nullptr) return;
  const std::shared_ptr<SharedState> shared = ThreadTree::of(*span.thread).shared();
  if (shared->closed.load()) return;
  const std::uint64_t path = span.node->path;
  const Slot slot = TreeNode::of(*span.node).tag.slot;
  const SpanTimes times = end_anywhere(span, Ending::slice);
  // A call resumed under another parent is another path's sample.
  if (slices.engine != shared->serial || slices.path != path)
    finish_slices(own_tree(shared), slices);
  slices.engine = shared->serial;
  slices.path = path;
  slices.slot = slot;
  slices.ns += times.ns;
  slices.self_ns += times.self_ns;
}

void finish_slices(ThreadState* thread, Slices& slices) noexcept {
  const Slices whole = std::exchange(slices, {});
  with_tree(thread, [&](ThreadTree& tree) {
    if (whole.engine != tree.shared()->serial) return;
    const auto path = static_cast<PathId>(whole.path);
    tree.record_detached(path, whole.slot, {.ns = whole.ns, .self_ns = whole.self_ns});
    tree.steps().count_call(path);
  });
}

void add_time(ThreadState* thread, const Name& name, double seconds, int layer) noexcept {
  with_tree(thread, [&](ThreadTree& tree) { tree.add(name, layer, seconds); });
}

void bump_real(ThreadState* thread, const Name& name, double amount) noexcept {
  with_tree(thread, [&](ThreadTree& tree) {
    if (is_amount(amount)) {
      tree.counter_table().bump(name, {.whole = 0, .real = amount});
    } else {
      tree.shared()->drops.invalid_value("amount", name.text(), amount);
    }
  });
}

void set_gauge(ThreadState* thread, const Name& name, double value) noexcept {
  with_tree(thread, [&](ThreadTree& tree) { tree.counter_table().set_gauge(name, value); });
}

void add_work(ThreadState* thread, const Work& work) noexcept {
  with_tree(thread, [&](ThreadTree& tree) {
    tree.shared()->open_work.add(tree.shared()->valid_part(work));
  });
}

void add_sequences(ThreadState* thread, Pass pass, std::span<const std::int64_t> lengths,
                   const Work& also) noexcept {
  with_tree(thread, [&](ThreadTree& tree) {
    SharedState& shared = *tree.shared();
    Work work = shared.valid_part(also);
    const auto bad = std::ranges::find_if(
        lengths, [](auto length) { return length < 0 || length > kMaxSequenceLength; });
    if (bad == lengths.end()) {
      shared.guarded([&] { work = shared.meter->count(pass, lengths, work); });
    } else {
      shared.drops.invalid_value("work", "lengths", static_cast<double>(*bad));
    }
    shared.open_work.add(work);
  });
}

void close_step(ThreadState* thread) noexcept {
  with_tree(thread, [](ThreadTree& tree) {
    tree.apply_posted_endings();
    tree.steps().close();
  });
}

void restart_step(ThreadState* thread) noexcept {
  with_tree(thread, [](ThreadTree& tree) { tree.steps().restart(); });
}

Loop begin_loop(ThreadState* thread) noexcept {
  Loop loop;
  with_tree(thread, [&](ThreadTree& tree) {
    loop = {.thread = tree.serial(), .steps_before = tree.steps().begin_loop()};
  });
  return loop;
}

void end_loop(ThreadState* thread, const Loop& loop) noexcept {
  with_tree(thread, [&](ThreadTree& tree) {
    if (loop.thread == tree.serial()) tree.steps().end_loop(loop.steps_before);
  });
}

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
