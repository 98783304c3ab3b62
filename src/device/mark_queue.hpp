// A recorder's marks on one stream, from their recording until the device has passed them.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <stepwatch/device_section.hpp>
#include <string>
#include <vector>

#include "base/containers/spin_lock.hpp"
#include "device/delivery_turn.hpp"
#include "device/mark.hpp"
#include "device/stream.hpp"
#include "device/timer_results.hpp"
#include "record/shared_state.hpp"
#include "record/tree_node.hpp"

namespace stepwatch::detail {

// Of a section with a cost, or of a profiler's operation.
struct LaunchDetails {
  Cost cost;
  Slot slot = 0;
  std::uint64_t epoch = 0;
};

// All the queues of a recorder share one lock. It is never held across a call of a back end, which
// may run Python and hand the GIL to a thread that then wants the lock.
class MarkQueue : NonCopyable {
 public:
  using Event = EventBackend::Event;

  // `name` is the stream's in reports. It, `results` and `mutex` outlive this.
  MarkQueue(Stream stream, std::uint32_t number, const std::string* name, SharedState& shared,
            TimerResults& results, SpinLock& mutex);
  ~MarkQueue();

  [[nodiscard]] const Stream& stream() const noexcept { return stream_; }
  [[nodiscard]] const StreamTraits& traits() const noexcept { return traits_; }
  [[nodiscard]] bool is_inherited() const noexcept { return results_.is_inherited(); }

  // These three are under the lock. A queue is not let go while it is in use.
  void use() noexcept { ++uses_; }
  [[nodiscard]] bool is_unused() const noexcept {
    return pending_.load() == 0 && uses_ == 0 && !turn_.is_taken();
  }
  // Those that have ended and have no time yet.
  [[nodiscard]] std::uint64_t pending_sections() const noexcept { return pending_sections_; }

  // The use goes on until `end`, unless the part has no queue.
  OpenDevicePart begin(const Span& span, ThreadTimeline* timeline,
                       const LaunchDetails* details) noexcept;
  void end(const OpenDevicePart& part, bool cancelled) noexcept;
  // A mark of no section. Without a timeline it only ends the use. False when there is no room.
  bool add(Mark::Kind kind, const TreeNode& open, ThreadTimeline* timeline) noexcept;

  void deliver(bool wait) noexcept;

 private:
  using Queued = QueuedMark;
  struct OpenSection {
    std::uint32_t section = 0;
    std::uint32_t origin = 0;  // 0 when it has no time
    double device_s = 0;
    std::uint64_t step_token = 0;
    std::unique_ptr<LaunchDetails> details;
  };

  // Null, and counted if it is for a section, when nothing was recorded. `spare` is then unused.
  Event record(Event spare, bool for_section) noexcept;
  // These four are under the lock.
  // Whether the last mark ended a section of this thread just before `span` began.
  [[nodiscard]] bool follows_at_once(const Span& span) const noexcept;
  Event take_spare() noexcept;
  void keep_spare(Event spare) noexcept;
  Queued* push(Mark::Kind kind, const TreeNode& node, Ticks recorded, Event event,
               ThreadTimeline* timeline) noexcept;

  // The rest are of the thread that has the turn.
  void take_queued();
  // The place of the first mark that the device has not passed.
  std::size_t first_not_passed(bool wait);
  bool is_passed(Queued& queued, bool wait, Ticks asked_at);
  void read_times(std::size_t until);
  void read_time(const Queued& queued);
  void begin_section(const Queued& queued);
  void end_section(const Queued& queued);
  void measure_section(const OpenSection& begun, const Queued& queued);

  const Stream stream_;
  EventBackend& backend_;
  KnownBackend* const known_;  // null for one of the program's own
  const StreamTraits traits_;
  const std::uint32_t number_;
  const std::string* const name_;
  SharedState& shared_;
  TimerResults& results_;
  std::atomic<std::size_t> pending_{0};  // marks; written under the lock
  std::atomic<Ticks> found_busy_at_{0};

  SpinLock& mutex_;
  std::vector<Queued> queued_;
  std::deque<LaunchDetails> details_;  // of the beginnings that have some, in order
  std::vector<Event> spare_;
  std::uint32_t sections_ = 0;
  std::uint64_t uses_ = 0;
  std::uint64_t pending_sections_ = 0;

  DeliveryTurn turn_;
  std::vector<Queued> taken_;  // from `queued_`
  std::size_t oldest_ = 0;     // of those that are still pending
  std::uint64_t ended_sections_ = 0;
  std::vector<OpenSection> open_;
  Event latest_ = nullptr;  // that has a time
  double latest_s_ = 0;
  bool last_has_time_ = false;
  std::uint64_t latest_timestamp_ns_ = 0;
  std::uint32_t origin_ = 0;
  double covered_since_s_ = 0;
  std::string fault_;  // the latest of the back end
  std::vector<DeviceSample> samples_;
  std::vector<Event> finished_;
};

}  // namespace stepwatch::detail
