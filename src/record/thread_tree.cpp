#include "record/thread_tree.hpp"

#include <utility>

#include "base/limits.hpp"
#include "base/sums.hpp"
#include "base/text.hpp"
#include "base/thread_id.hpp"

namespace stepwatch::detail {

namespace {

constexpr std::uint64_t kMinusOne = ~std::uint64_t{0};

void record_times(Node& node, SpanTimes times) noexcept {
  std::uint64_t child_ns = times.ns - times.self_ns;
  record_sample(node, times.ns, child_ns);
}

}  // namespace

static_assert(kMaxPaths + kOverflowPath < (1U << kCallPathBits));

ThreadTree::ThreadTree(std::shared_ptr<SharedState> shared)
    : shared_(std::move(shared)),
      kernel_id_(own_thread_id()),
      root_(new_node(nullptr, kRootPath, 0)),
      counter_table_(*shared_, counters),
      steps_(*shared_, *this, kernel_id_, root_, paused_) {
  current.store(&root_);
}

TreeNode& ThreadTree::new_node(TreeNode* parent, PathId path, std::uint64_t key, Tag tag) {
  return nodes_.emplace(parent, path, shared_->catalog.entry(path), key, tag, shared_->drops);
}

TreeNode* ThreadTree::child_of(TreeNode& parent, const Name& name, int layer, Tag tag) {
  layer = std::max(layer, kNoLayer);
  TreeNode* known = parent.find_child(section_key(name, layer) + tag.salt());
  return known != nullptr ? known : new_child(parent, name.text(), layer, tag);
}

TreeNode* ThreadTree::new_child(TreeNode& parent, std::string_view name, int layer, Tag tag) {
  std::uint64_t key = section_key(name, layer) + tag.salt();
  if (const char* fault = name_fault(name)) {
    shared_->drops.invalid_name("section", name, fault);
    name = kInvalidName;
    layer = kNoLayer;
    key = section_key(name, layer) + tag.salt();
    if (TreeNode* known = parent.find_child(key)) return known;
  }
  if (tag.slot == 0 && parent.tag.slot != 0)
    tag = {.slot = parent.tag.slot, .kind = PathKind::operation};
  if (parent.depth < kMaxDepth && !parent.is_overflow()) {
    if (const auto path = shared_->catalog.path(parent.path_id(), name, layer, tag.kind)) {
      TreeNode& child = new_node(&parent, *path, key, tag);
      // What is timed in an adapter's pass is not the program's own.
      if (parent.tag.slot != 0) child.from_adapter.store(parent.from_adapter.load());
      parent.adopt(child);
      return &child;
    }
  }
  shared_->drops.section_over_limit(name);
  if (tag.slot != 0) shared_->profiles.note_drop(tag.slot);
  if (parent.is_overflow()) return nullptr;
  if (parent.overflow_child == nullptr)
    parent.overflow_child = &new_node(&parent, kOverflowPath, 0);
  return parent.overflow_child;
}

Span ThreadTree::begin(std::string_view name, int layer, Tag tag) {
  apply_posted_endings();
  const TaskFrames::Place place = locate();
  serve_requests();
  return open(place, name, layer, tag, std::nullopt);
}

Span ThreadTree::open(const TaskFrames::Place& place, std::string_view name, int layer, Tag tag,
                      std::optional<Ticks> start) {
  TreeNode* node = child_of(*place.parent, name, layer, tag);
  if (node == nullptr) return {};
  steps_.include(*node);

  Span span{
      .thread = this, .node = node, .start = start ? *start : shared_->clock.now(), .frame = 0};
  if (place.task != 0) {
    span.frame = tasks_.open(place, *node, span.start);
    node->concurrent.store(true, std::memory_order_relaxed);
    increase(node->task_starts, span.start);
    increase(node->task_spans, 1);
    increase(off_stack_, 1);
  } else {
    node->task_children.take(span.start);
    push(*this, *node, span.start);
  }
  if (const RangeCalls* calls = shared_->mirror.load()) {
    shared_->guarded(
        [&] { mirror_.begin(*calls, name.substr(0, kMaxNameBytes), node->depth, span.frame); });
  }
  return span;
}

std::uint64_t ThreadTree::pop(TreeNode& node, Ticks now, std::uint64_t parents_share_ns) noexcept {
  // Sections can end out of order, as when a generator is left suspended inside one.
  const TreeNode& top = TreeNode::of(*current.load());
  if (node.is_under(top)) {
    mirror_.pop_to(node.depth);
    increase(off_stack_, top.depth - node.depth);
    current.store(node.parent, std::memory_order_release);
    node.parent->child_ns += parents_share_ns;
  } else {
    increase(off_stack_, kMinusOne);
  }
  return std::exchange(node.child_ns, 0) +
         shared_->clock.to_ns(node.task_children.take(now).covered);
}

std::uint64_t ThreadTree::close_frame(const Span& span, Ticks now) noexcept {
  TreeNode& node = TreeNode::of(*span.node);
  mirror_.end_frame(span.frame);
  increase(node.task_spans, kMinusOne);
  increase(node.task_starts, 0 - span.start);
  increase(off_stack_, kMinusOne);
  return tasks_.close(span.frame, now, shared_->clock);
}

SpanTimes ThreadTree::end(const Span& span, Ticks now, Ending ending) noexcept {
  if (span.frame != 0 || span.node == current.load()) return end_alone(span, now, ending);
  std::vector<NamedSpans::Open> outliving;
  shared_->guarded([&] { outliving = operations_.lift_above(TreeNode::of(*span.node), now); });
  const SpanTimes times = end_alone(span, now, ending);
  shared_->guarded([&] { operations_.put_back(std::move(outliving), now); });
  return times;
}

SpanTimes ThreadTree::end_alone(const Span& span, Ticks now, Ending ending) noexcept {
  TreeNode& node = TreeNode::of(*span.node);
  const std::uint64_t ns = shared_->clock.ns_between(span.start, now);
  const std::uint64_t child_ns =
      span.frame != 0 ? close_frame(span, now) : pop(node, now, ending == Ending::cancel ? 0 : ns);
  const SpanTimes times{.ns = ns, .self_ns = minus_or_zero(ns, child_ns)};
  if (ending == Ending::cancel) return times;

  keep_in_ring(*this, node, span.start, ns);
  if (ending == Ending::sample) {
    record_times(node, times);
  } else {
    node.unsampled_ns += ns;
    node.unsampled_calls += ending == Ending::elsewhere ? 1 : 0;
  }
  return times;
}

void ThreadTree::add(const Name& name, int layer, double seconds, Tag tag) {
  const bool is_time = seconds >= 0 && seconds <= kMaxAddedSeconds;
  if (!is_time) {
    shared_->drops.invalid_value("time", name.text(), seconds);
    if (tag.slot != 0) shared_->profiles.note_drop(tag.slot);
    return;
  }
  apply_posted_endings();
  const TaskFrames::Place place = locate();
  serve_requests();
  TreeNode* node = child_of(*place.parent, name, layer, tag);
  if (node == nullptr) return;
  const std::uint64_t ns = to_ns(Seconds(seconds));
  steps_.include(*node);
  tasks_.credit_added_time(place, ns);
  record_times(*node, {.ns = ns, .self_ns = ns});
}

void ThreadTree::record_detached(PathId path, Slot slot, SpanTimes times) {
  serve_requests();
  TreeNode*& node = detached_[(std::uint64_t{slot} << 32U) | path];
  if (node == nullptr) {
    node = &new_node(&root_, path, 0, {.slot = slot, .kind = shared_->catalog.entry(path).kind});
    node->concurrent.store(true);
  }
  record_times(*node, times);
}

void ThreadTree::record_sliced(TreeNode& node, SpanTimes times) noexcept {
  record_times(node, times);
  node.unsampled_ns -= times.ns;  // it may wrap: only its sum with the total is used
}

void ThreadTree::record_request(RequestFigure figure, std::uint64_t ns) {
  const char* name = kRequestFields[static_cast<std::size_t>(figure)].key;
  std::optional<PathId>& path = request_paths_[static_cast<std::size_t>(figure)];
  if (!path) path = shared_->catalog.path(kRootPath, name, kNoLayer, PathKind::request);
  if (path) {
    record_detached(*path, 0, {.ns = ns, .self_ns = ns});
  } else {
    shared_->drops.section_over_limit(name);
  }
}

void ThreadTree::serve_requests() noexcept {
  if (fast_owner.load(std::memory_order_relaxed) != 0) return;
  if (copy_request_.load() != nullptr) {
    if (CopyRequest* request = copy_request_.exchange(nullptr)) {
      shared_->guarded([&] { request->succeeded = request->node->try_read(*request->copy); });
      request->done.store(true);
    }
  }
  const auto mirrored = [this] { return shared_->mirror.load() != nullptr; };
  if (tasks_.active() || operations_.has_unusual() || mirrored() || mirror_.has_open_ranges() ||
      !shared_->clock.allows_fast_path())
    return;
  scale = shared_->clock.scale();
  fast_owner.store(owner_.load());
  // A request that came in meanwhile had its signal overwritten by the store above.
  if (copy_request_.load() != nullptr || !posted_endings_.empty() || mirrored()) leave_fast_path();
}

void ThreadTree::finish() noexcept {
  leave_fast_path();
  owner_.store(0);
}

void ThreadTree::post_ending(const Span& span, Ticks now) {
  posted_endings_.post({.span = span, .now = now});
  leave_fast_path();
}

void ThreadTree::post_copy_request(CopyRequest& request) noexcept {
  copy_request_.store(&request);
  leave_fast_path();
}

void ThreadTree::apply_posted_endings() noexcept {
  ended_tasks_.drain([this](std::uintptr_t task) {
    tasks_.forget(task);
    operations_.disown(task);
  });
  posted_endings_.drain(
      [this](const PostedEnding& posted) { end(posted.span, posted.now, Ending::elsewhere); });
}

}  // namespace stepwatch::detail
