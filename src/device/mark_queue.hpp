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
#include "device/timer_results.hpp"
#include "record/shared_state.hpp"

namespace stepwatch::detail {

class ThreadTimeline;

// Of a section with a cost, or of a profiler's operation.
struct LaunchDetails {
  Cost cost;
  Slot slot = 0;
  std::uint64_t epoch = 0;
};

// The lock is never held across a call of the back end, which may run Python and hand the GIL to a
// thread that then wants the lock.
class MarkQueue : NonCopyable {
 public:
  // `name` is the stream's in reports, and outlives this.
  MarkQueue(Stream stream, std::uint32_t number, const std::string* name, SharedState& shared,
            TimerResults& results);
  ~MarkQueue();

  [[nodiscard]] const Stream& stream() const noexcept { return stream_; }
  [[nodiscard]] bool is_of_host() const noexcept { return is_of_host_; }
  [[nodiscard]] bool may_be_destroyed() const noexcept { return may_be_destroyed_; }
  [[nodiscard]] bool is_inherited() const noexcept { return results_.is_inherited(); }

  // A queue that is in use is not let go. The caller of `use` holds its owner's lock.
  void use() noexcept { uses_.store(uses_.load(std::memory_order_relaxed) + 1); }
  void end_use() noexcept;
  [[nodiscard]] bool is_unused() noexcept;

  // These end a use: `begin` when it gives a part with no queue, and the others always.
  OpenDevicePart begin(const Mark& mark, ThreadTimeline* timeline,
                       std::unique_ptr<LaunchDetails> details) noexcept;
  void end(const OpenDevicePart& part, bool cancelled) noexcept;
  // False when there is no room.
  bool add(const Mark& mark, ThreadTimeline* timeline) noexcept;

  void deliver(bool wait) noexcept;

 private:
  using Event = EventBackend::Event;

  struct Queued {
    Mark mark;
    Event event = nullptr;  // null at the end of a section that gets no time
    ThreadTimeline* timeline = nullptr;
    std::uint64_t section = 0;  // the same for its two marks
    std::uint64_t step_token = 0;
    std::uintptr_t thread = 0;
    std::unique_ptr<LaunchDetails> details{};
  };

  // Null, and counted if it is for a section, when nothing was recorded.
  Event record(bool for_section) noexcept;
  // Under the lock.
  bool push(Queued queued) noexcept;

  // The rest are of the thread that has the turn.
  void take_queued();
  // How many of the oldest marks the device has passed.
  std::size_t count_passed(bool wait);
  bool is_passed(Queued& queued, bool wait, Ticks asked_at);
  void read_time(Queued& queued);
  void begin_section(Queued& queued);
  void end_section(const Queued& queued);
  void lose(Queued& queued, const char* cause) noexcept;

  const Stream stream_;
  EventBackend& backend_;
  const std::uint32_t number_;
  const std::string* const name_;
  const bool is_of_host_;
  const bool may_be_destroyed_;
  SharedState& shared_;
  TimerResults& results_;
  std::atomic<std::uint64_t> uses_{0};
  std::atomic<std::size_t> pending_{0};  // marks; written under the lock
  std::atomic<Ticks> found_busy_at_{0};

  SpinLock mutex_;
  std::vector<Queued> queued_;
  std::vector<Event> spare_;
  std::uint64_t sections_ = 0;
  std::uint64_t ended_uses_ = 0;

  DeliveryTurn turn_;
  std::vector<Queued> arriving_;
  std::deque<Queued> oldest_;  // those that were taken from `queued_`
  std::vector<Queued> open_;   // the beginnings of sections
  Event latest_ = nullptr;     // that has a time
  double latest_s_ = 0;
  std::uint32_t origin_ = 0;
  double covered_since_s_ = 0;
  std::string fault_;  // the latest of the back end
  std::vector<DeviceSample> samples_;
  std::vector<Mark> marks_;
  std::vector<Event> finished_;
};

}  // namespace stepwatch::detail
