// One thread's steps, from their end on the host until the device has passed their last mark.
#pragma once

#include <deque>
#include <mutex>
#include <optional>
#include <span>
#include <stepwatch/stream.hpp>
#include <vector>

#include "base/containers/spin_lock.hpp"
#include "device/paired_clock.hpp"
#include "device/retiming.hpp"
#include "record/shared_state.hpp"
#include "record/steps/step_timeline.hpp"

namespace stepwatch::detail {

class ThreadTimeline : public StepTimeline {
 public:
  // Records a mark at a stretch's end. False when there is no room for one.
  using MarkEnd = bool (*)(ThreadTree& tree, const Stream& stream);

  // `held` is what the open step has from before, if anything.
  ThreadTimeline(ThreadTree& tree, StepRow held, MarkEnd mark_end, SpinLock& queues_mutex);

  // The owner's calls.
  void mark_end() noexcept override;
  void add_gap(PathId place, Ticks start, Ticks end) override;
  void end_stretch(Stretch stretch, const StepRow& row, Ticks start, Ticks end,
                   bool follows_pause) override;
  void end_step(std::uint64_t token) override;
  // Copies the thread's latest calls, before its ring forgets them.
  void copy_calls();
  // Where stretches end from now on. Null for a stream that may be gone by then.
  void follow(const Stream* stream) {
    if (stream == nullptr) stream_.reset();
    if (stream != nullptr && stream_ != *stream) stream_ = *stream;
  }

  // Any thread's calls. The first is under the queues' lock, and each serial must come back in a
  // mark.
  std::uint64_t next_serial() noexcept { return serial_++; }
  void take(std::span<const QueuedMark> marks);
  [[nodiscard]] bool has_marks_under_way();

 private:
  struct Waiting {
    Stretch stretch = Stretch::nothing;
    bool follows_pause = false;
    bool lacks_end = false;  // its last mark had no room
    bool lacks_marks = false;
    StepRow row;
    Ticks start = 0;
    Ticks end = 0;
    std::uint64_t cpu_ns = 0;
    std::vector<HostCall> calls;
    std::vector<Mark> marks;
    std::uint64_t arrived = 0;
    std::optional<std::uint64_t> expected;  // once it has ended
    std::vector<std::uint64_t> then_steps;  // the tokens of those that end after it
  };
  struct Reached {
    std::int64_t device_ns = 0;
    Ticks seen = 0;
  };
  struct StreamState {
    std::uint32_t stream = 0;
    std::uint32_t origin = 0;
    bool computes = false;  // else it only moves data, beside the step
    PairedClock clock;
    std::optional<Reached> latest;

    [[nodiscard]] bool times_steps() const { return computes && clock.keeps_time(); }
  };

  // The rest are under the lock.
  void retime_finished();
  StepRow retime(Waiting& waiting);
  // Gives the time at which the device had finished all earlier work.
  std::int64_t pair_clocks(const Waiting& waiting);
  void learn_paths(const Waiting& waiting);
  StreamState& state_of(const Mark& mark);
  void report(std::uint64_t token);
  [[nodiscard]] std::int64_t ns_of(Ticks moment) const {
    return static_cast<std::int64_t>(shared_.clock.since_origin_ns(moment));
  }

  SharedState& shared_;
  SpinLock& queues_mutex_;
  std::uint64_t serial_ = 0;

  // The owner's.
  ThreadTree& tree_;
  const MarkEnd mark_end_;
  std::optional<Stream> stream_;
  std::vector<HostCall> calls_;
  std::uint64_t calls_copied_ = 0;
  std::size_t most_calls_;
  std::uint64_t cpu_ns_;
  bool lacks_end_ = false;

  std::mutex mutex_;
  std::deque<Waiting> waiting_;  // the last is still open
  std::uint32_t first_waiting_ = 0;
  std::size_t most_marks_;
  std::vector<StreamState> streams_;
  bool last_lacked_end_ = false;
  PathList paths_;
  Retimer retimer_;
  std::vector<PassedMark> passed_;
  std::vector<PassedMark> moved_beside_;
  std::vector<Mark> spare_marks_;  // for their memory
  std::vector<HostCall> spare_calls_;
  StepRow step_;
  TimeSplit pause_;
};

}  // namespace stepwatch::detail
