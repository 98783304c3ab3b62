// The device time of sections: one timer for each recorder, which reports into its step log.
#include <memory>
#include <mutex>
#include <set>
#include <stepwatch/device_section.hpp>

#include "base/limits.hpp"
#include "base/sums.hpp"
#include "record/thread_tree.hpp"

namespace stepwatch::detail {
namespace {

// Small enough for std::any to hold without allocating.
struct Launch {
  std::uint64_t path : kCallPathBits;
  std::uint64_t step_token : 64 - kCallPathBits;
};

// Of a section with a cost, or of a profiler's operation.
struct DetailedLaunch {
  Launch launch;
  Cost cost;
  Slot slot = 0;
  std::uint64_t epoch = 0;
};

class DeviceSections : public DeviceSource {
 public:
  explicit DeviceSections(SharedState& shared) : timer_(Measures::blocks, {}) {
    timer_.add_reporter([this, &shared](const FinishedInterval& interval) {
      const auto* detailed = std::any_cast<DetailedLaunch>(&interval.metadata);
      const Launch launch =
          detailed != nullptr ? detailed->launch : std::any_cast<Launch>(interval.metadata);
      const DeviceSample sample{.path = static_cast<PathId>(launch.path),
                                .step_token = launch.step_token,
                                .ns = to_ns(interval.time),
                                .covered_ns = to_ns(interval.covered),
                                .stream = bounded_label(interval.stream)};
      shared.steps.add(sample);
      if (detailed == nullptr) return;
      shared.add_metered_call({.path = sample.path, .cost = detailed->cost, .ns = sample.ns});
      if (detailed->slot != 0)
        shared.profiles.add_device_time(detailed->slot, detailed->epoch, sample);
    });
  }

  static DeviceSections& of(SharedState& shared) {
    DeviceSource* known = shared.device.load();
    if (known == nullptr) {
      auto made = std::make_unique<DeviceSections>(shared);
      if (shared.device.compare_exchange_strong(known, made.get())) known = made.release();
      if (shared.observer) shared.observer->device_used();
    }
    return static_cast<DeviceSections&>(*known);
  }

  OpenBlock begin(const Stream& stream, std::any launch) noexcept {
    OpenBlock block = timer_.begin(stream, std::move(launch));
    block.poll_at_end = true;  // the process may end with no further call
    return block;
  }

  void deliver(bool wait) noexcept override { timer_.deliver(wait); }

  void collect(Dropped& dropped, DeviceTotals& totals) noexcept override {
    const TimerCounts now = timer_.counts();
    dropped.device_queue_full += now.dropped - seen_.dropped;
    dropped.device_in_capture += now.skipped - seen_.skipped;
    dropped.device_errors += now.failed - seen_.failed;
    dropped.internal_errors += now.reporter_errors - seen_.reporter_errors;
    if (now.pending != 0 || seen_.pending != 0) totals.pending = now.pending;
    seen_ = now;
  }

 private:
  const std::string* bounded_label(const std::string& label) {
    const std::string* kept = latest_label_.load();
    if (kept != nullptr && *kept == label) return kept;
    const std::scoped_lock lock(mutex_);
    const bool has_room = labels_.size() < kMaxStreams || labels_.contains(label);
    kept = &*labels_.insert(has_room ? label : "(other streams)").first;
    latest_label_.store(kept);
    return kept;
  }

  std::atomic<const std::string*> latest_label_{nullptr};
  std::mutex mutex_;
  std::set<std::string> labels_;
  TimerCounts seen_;
  IntervalTimer timer_;
};

}  // namespace

OpenBlock begin_device_part(const Span& span, const Stream& stream, const Cost* cost) noexcept {
  OpenBlock block;
  if (span.node == nullptr) return block;
  SharedState& shared = *ThreadTree::of(*span.thread).shared();
  shared.guarded([&] {
    const Launch launch{.path = span.node->path, .step_token = shared.step_token.load()};
    const Slot slot = TreeNode::of(*span.node).tag.slot;
    block = DeviceSections::of(shared).begin(
        stream, cost == nullptr && slot == 0
                    ? std::any(launch)
                    : std::any(DetailedLaunch{.launch = launch,
                                              .cost = cost != nullptr ? *cost : Cost(),
                                              .slot = slot,
                                              .epoch = shared.profiles.epoch()}));
  });
  return block;
}

}  // namespace stepwatch::detail
