// The device time of a recorder: a queue of marks for each stream, and a timeline for each thread.
#include <memory>
#include <mutex>
#include <set>
#include <stepwatch/device_section.hpp>

#include "base/limits.hpp"
#include "base/text.hpp"
#include "device/mark_queue.hpp"
#include "device/stream.hpp"
#include "device/thread_timeline.hpp"
#include "record/thread_tree.hpp"

namespace stepwatch::detail {
namespace {

class DeviceSections : public DeviceSource {
 public:
  explicit DeviceSections(SharedState& shared) : shared_(shared) {}

  static DeviceSections& of(SharedState& shared) {
    DeviceSource* known = shared.device.load();
    if (known == nullptr) {
      auto made = std::make_unique<DeviceSections>(shared);
      if (shared.device.compare_exchange_strong(known, made.get())) known = made.release();
      if (shared.observer) shared.observer->device_used();
    }
    return static_cast<DeviceSections&>(*known);
  }

  OpenDevicePart begin(const Span& span, const Stream& stream, const Cost* cost) {
    const TreeNode& node = TreeNode::of(*span.node);
    MarkQueue* queue = use_queue(stream);
    if (queue == nullptr) return {};
    ThreadTimeline* timeline = timeline_for(ThreadTree::of(*span.thread), *queue, !node.moves_data);
    if (cost == nullptr && node.tag.slot == 0) return queue->begin(span, timeline, nullptr);
    const LaunchDetails details{.cost = cost != nullptr ? *cost : Cost(),
                                .slot = node.tag.slot,
                                .epoch = shared_.profiles.epoch()};
    return queue->begin(span, timeline, &details);
  }

  // False when there is no room.
  bool mark(ThreadTree& tree, const Stream& stream, Mark::Kind kind) {
    MarkQueue* queue = use_queue(stream);
    if (queue == nullptr) return true;
    ThreadTimeline* timeline = timeline_for(tree, *queue, true);
    return queue->add(kind, TreeNode::of(*tree.current.load()), timeline);
  }

  void deliver(bool wait) noexcept override {
    if (results_.is_inherited()) return;
    shared_.guarded([&] {
      for (const auto& queue : all_queues()) queue->deliver(wait);
    });
  }

  void collect(Dropped& dropped, DeviceTotals& totals) noexcept override {
    TimerCounts now = results_.counts();
    const std::scoped_lock lock(mutex_);
    for (const auto& queue : queues_) now.pending += queue->pending_sections();
    dropped.device_queue_full += now.dropped - seen_.dropped;
    dropped.device_in_capture += now.skipped - seen_.skipped;
    dropped.device_errors += now.failed - seen_.failed;
    if (now.pending != 0 || seen_.pending != 0) totals.pending = now.pending;
    seen_ = now;
  }

 private:
  using Queues = std::vector<std::shared_ptr<MarkQueue>>;

  static bool mark_end(ThreadTree& tree, const Stream& stream) noexcept {
    bool has_room = true;
    SharedState& shared = *tree.shared();
    shared.guarded([&] { has_room = of(shared).mark(tree, stream, Mark::Kind::stretch_end); });
    return has_room;
  }

  // Null for the host's clock, whose time the steps have already.
  ThreadTimeline* timeline_for(ThreadTree& tree, const MarkQueue& queue, bool computes) noexcept {
    if (queue.traits().is_host) return nullptr;
    ThreadSteps& steps = tree.steps();
    if (tree.is_mine()) {
      shared_.guarded([&] {
        if (steps.timeline() == nullptr) steps.set_timeline(new_timeline(tree));
        auto& timeline = static_cast<ThreadTimeline&>(*steps.timeline());
        timeline.copy_calls();
        if (computes) timeline.follow(queue.traits().may_be_destroyed ? nullptr : &queue.stream());
      });
    }
    return static_cast<ThreadTimeline*>(steps.timeline());
  }

  std::shared_ptr<ThreadTimeline> new_timeline(ThreadTree& tree) {
    auto made = std::make_shared<ThreadTimeline>(tree, tree.steps().held(), mark_end, mutex_);
    std::vector<std::shared_ptr<ThreadTimeline>> released;  // after the lock, as each has a stream
    const std::scoped_lock lock(names_mutex_);
    for (auto& old : timelines_) {
      if (old.use_count() == 1 && !old->has_marks_under_way()) released.push_back(std::move(old));
    }
    std::erase(timelines_, nullptr);
    return timelines_.emplace_back(std::move(made));
  }

  Queues all_queues() {
    const std::scoped_lock lock(mutex_);
    return queues_;
  }

  // Under the lock.
  MarkQueue* use_known(const Stream& stream) {
    const auto found = std::ranges::find(queues_, stream, &MarkQueue::stream);
    if (found == queues_.end()) return nullptr;
    (*found)->use();
    return found->get();
  }

  // Null, and counted, for a stream that cannot be used.
  MarkQueue* use_queue(const Stream& stream) {
    MarkQueue* queue = nullptr;
    results_.attempt("a device", [&] {
      usable_backend(stream);
      std::unique_lock lock(mutex_);
      queue = use_known(stream);
      lock.unlock();
      if (queue == nullptr) queue = use_new(stream);
    });
    return queue;
  }

  // Queues are made and destroyed outside the lock, because both call their back end.
  MarkQueue* use_new(const Stream& stream) {
    if (all_queues().size() >= kStreamsKept) deliver(false);
    Queues released{std::make_shared<MarkQueue>(stream, ++streams_, name_of(stream), shared_,
                                                results_, mutex_)};
    const std::scoped_lock lock(mutex_);
    if (MarkQueue* known = use_known(stream)) return known;
    for (auto old = queues_.begin(); queues_.size() >= kStreamsKept && old != queues_.end();) {
      if (old->use_count() == 1 && (*old)->is_unused()) {
        released.push_back(std::move(*old));
        old = queues_.erase(old);
      } else {
        ++old;
      }
    }
    queues_.push_back(released.front());
    return use_known(stream);
  }

  const std::string* name_of(const Stream& stream) {
    const std::string label = repair_utf8(stream.label());
    const std::scoped_lock lock(names_mutex_);
    const bool has_room = names_.size() < kMaxStreams || names_.contains(label);
    return &*names_.insert(has_room ? label : "(other streams)").first;
  }

  SharedState& shared_;
  TimerResults results_{Measures::blocks, {}};
  TimerCounts seen_;
  std::atomic<std::uint32_t> streams_{0};
  std::mutex names_mutex_;
  std::set<std::string> names_;
  std::vector<std::shared_ptr<ThreadTimeline>> timelines_;  // their marks point at them
  SpinLock mutex_;
  Queues queues_;
};

void close_device_part(OpenDevicePart& part, bool cancelled) noexcept {
  MarkQueue* queue = std::exchange(part.queue, nullptr);
  if (queue != nullptr && !queue->is_inherited()) queue->end(part, cancelled);
}

}  // namespace

OpenDevicePart begin_device_part(const Span& span, const Stream& stream,
                                 const Cost* cost) noexcept {
  if (span.node == nullptr) return {};
  SharedState& shared = *ThreadTree::of(*span.thread).shared();
  try {
    return DeviceSections::of(shared).begin(span, stream, cost);
  } catch (const std::exception& error) {
    shared.drops.internal_error(error.what());
    return {};
  }
}

void end_device_part(OpenDevicePart& part) noexcept { close_device_part(part, false); }

void cancel_device_part(OpenDevicePart& part) noexcept { close_device_part(part, true); }

void track_stream(ThreadState* thread, const Stream& stream) noexcept {
  with_tree(thread, [&](ThreadTree& tree) {
    DeviceSections::of(*tree.shared()).mark(tree, stream, Mark::Kind::tracked);
  });
}

}  // namespace stepwatch::detail
