// The exported recording calls: they check their input, find the tree, and never throw.
#include <cmath>
#include <stepwatch/detail/recording.hpp>
#include <utility>

#include "record/limits.hpp"
#include "record/tasks.hpp"
#include "record/thread_tree.hpp"
#include "record/threads.hpp"

namespace stepwatch::detail {
namespace {

template <class Action>
void with_tree(ThreadState* thread, Action action) noexcept {
  if (thread == nullptr) return;
  ThreadTree& tree = ThreadTree::of(*thread);
  tree.shared()->guarded([&] { action(tree); });
}

bool is_amount(double value) { return value >= 0 && std::isfinite(value); }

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
    tree.attend();
    return times;
  }
  const std::uint64_t ns = shared.clock.ns_between(span.start, now);
  const SpanTimes times{.ns = ns, .self_ns = ns};
  // Once told, the collector may free a finished thread's tree.
  const std::shared_ptr<ThreadTree> keep_alive = tree.weak_from_this().lock();
  shared.guarded([&] {
    const auto path = static_cast<PathId>(span.node->path);
    tree.post_ending(span, now);
    ThreadTree* own = ending == Ending::sample ? own_tree(tree.shared()) : nullptr;
    if (own != nullptr) own->record_detached(path, times);
  });
  return times;
}

}  // namespace

inline namespace layout1 {

Span begin_slowly(ThreadState& thread, std::string_view text, std::uint64_t key,
                  int layer) noexcept {
  Span span;
  with_tree(&thread, [&](ThreadTree& tree) { span = tree.begin(text, key, layer); });
  return span;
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

void cancel_span(const Span& span) noexcept {
  if (span.node != nullptr) end_anywhere(span, Ending::cancel);
}

void end_slice(const Span& span, Slices& slices) noexcept {
  if (span.node == nullptr) return;
  const std::shared_ptr<SharedState> shared = ThreadTree::of(*span.thread).shared();
  if (shared->closed.load()) return;
  const std::uint64_t path = span.node->path;
  const SpanTimes times = end_anywhere(span, Ending::slice);
  // A call resumed under another parent is another path's sample.
  if (slices.engine != shared->serial || slices.path != path)
    finish_slices(own_tree(shared), slices);
  slices.engine = shared->serial;
  slices.path = path;
  slices.ns += times.ns;
  slices.self_ns += times.self_ns;
}

void finish_slices(ThreadState* thread, Slices& slices) noexcept {
  const Slices whole = std::exchange(slices, {});
  with_tree(thread, [&](ThreadTree& tree) {
    if (whole.engine != tree.shared()->serial) return;
    const auto path = static_cast<PathId>(whole.path);
    tree.record_detached(path, {.ns = whole.ns, .self_ns = whole.self_ns});
    tree.steps().count_call(path);
  });
}

void add_time(ThreadState* thread, const Name& name, double seconds, int layer) noexcept {
  with_tree(thread, [&](ThreadTree& tree) {
    if (is_amount(seconds) && seconds <= kMaxAddedSeconds) {
      tree.add(name, layer, static_cast<std::uint64_t>(std::llround(seconds * 1e9)));
    } else {
      tree.shared()->drops.invalid_value("time", name.text(), seconds);
    }
  });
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
    Work valid = work;
    for (const WorkField& field : kWorkFields) {
      std::optional<double>& amount = valid.*field.member;
      if (!amount || is_amount(*amount)) continue;
      tree.shared()->drops.invalid_value("work", field.name, *amount);
      amount.reset();
    }
    tree.shared()->open_work.add(valid);
  });
}

void close_step(ThreadState* thread) noexcept {
  with_tree(thread, [](ThreadTree& tree) {
    tree.apply_posted_endings();
    tree.steps().close();
    tree.shared()->deliver_device_time(false);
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

bool frame_is_open(ThreadState& thread, std::uint64_t frame) noexcept {
  return ThreadTree::of(thread).tasks().is_open(frame);
}

}  // namespace stepwatch::detail
