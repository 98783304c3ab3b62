#include "device/mark_queue.hpp"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <utility>

#include "base/sums.hpp"
#include "device/stream.hpp"
#include "device/thread_timeline.hpp"

namespace stepwatch::detail {
namespace {

// A section's end does not ask again so soon after the device was found to be busy.
constexpr std::uint64_t kPollIntervalNs = 200'000;
constexpr const char* kImpossibleTime = "its events gave an impossible time";

// Runs calls of a back end. When one throws, this gives false and keeps the cause.
template <class Action>
bool succeeds(std::string& cause, Action action) {
  try {
    action();
    return true;
  } catch (const std::exception& error) {
    cause = error.what();
  } catch (...) {
    cause = "an unknown exception";
  }
  return false;
}

}  // namespace

MarkQueue::MarkQueue(Stream stream, std::uint32_t number, const std::string* name,
                     SharedState& shared, TimerResults& results)
    : stream_(std::move(stream)),
      backend_(stream_.backend()),
      number_(number),
      name_(name),
      is_of_host_(traits_of(stream_).is_host),
      may_be_destroyed_(traits_of(stream_).may_be_destroyed),
      shared_(shared),
      results_(results) {}

MarkQueue::~MarkQueue() {
  for (const Queued& queued : oldest_) spare_.push_back(queued.event);
  for (const Queued& queued : queued_) spare_.push_back(queued.event);
  spare_.push_back(latest_);
  for (Event event : spare_) {
    if (event != nullptr) backend_.destroy(event);
  }
}

void MarkQueue::end_use() noexcept {
  const std::scoped_lock lock(mutex_);
  ++ended_uses_;
}

bool MarkQueue::is_unused() noexcept {
  const std::scoped_lock lock(mutex_);
  return pending_.load() == 0 && uses_.load() == ended_uses_ && !turn_.is_taken();
}

MarkQueue::Event MarkQueue::record(bool for_section) noexcept {
  Event spare = nullptr;
  if (const std::scoped_lock lock(mutex_); !spare_.empty()) {
    spare = spare_.back();
    spare_.pop_back();
  }
  Event recorded = nullptr;
  const bool answered = results_.attempt(*name_, [&] { recorded = backend_.record(spare); });
  if (recorded != nullptr) return recorded;
  if (answered && for_section) results_.count_skipped();
  // Kept and not destroyed: no call of the driver is known to be safe inside a graph capture.
  const std::scoped_lock lock(mutex_);
  if (spare != nullptr) results_.attempt(*name_, [&] { spare_.push_back(spare); });
  return nullptr;
}

bool MarkQueue::push(Queued queued) noexcept {
  queued.mark.stream = number_;
  queued.mark.not_before = queued.mark.recorded;
  queued.thread = thread_identity();
  return results_.attempt(*name_, [&] {
    Queued& added = queued_.emplace_back(std::move(queued));
    if (added.timeline != nullptr) added.mark.serial = added.timeline->next_serial();
    pending_.store(pending_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  });
}

OpenDevicePart MarkQueue::begin(const Mark& mark, ThreadTimeline* timeline,
                                std::unique_ptr<LaunchDetails> details) noexcept {
  const auto has_room = [this] { return pending_.load() < 2 * results_.max_pending(); };
  if (!has_room()) deliver(false);
  Event event = nullptr;
  if (has_room()) {
    event = record(true);
  } else {
    results_.count_dropped(*name_);
  }
  OpenDevicePart part;
  const std::scoped_lock lock(mutex_);
  if (event != nullptr && push({.mark = mark,
                                .event = event,
                                .timeline = timeline,
                                .section = ++sections_,
                                .step_token = shared_.step_token.load(),
                                .details = std::move(details)})) {
    part.queue = this;
    part.timeline = timeline;
    part.section = sections_;
    part.path = mark.path;
    part.moves_data = mark.moves_data;
  } else {
    ++ended_uses_;
  }
  return part;
}

void MarkQueue::end(const OpenDevicePart& part, bool cancelled) noexcept {
  const Ticks now = shared_.clock.now();
  Event event = cancelled ? nullptr : record(true);
  const Ticks busy_at = found_busy_at_.load(std::memory_order_relaxed);
  // Also for itself, since the process may end with no further call.
  const bool polls = event != nullptr &&
                     (busy_at == 0 || shared_.clock.ns_between(busy_at, now) > kPollIntervalNs);
  std::unique_lock lock(mutex_);
  const bool is_queued = push({.mark = {.kind = Mark::Kind::section_end,
                                        .moves_data = part.moves_data,
                                        .path = part.path,
                                        .recorded = now},
                               .event = event,
                               .timeline = part.timeline,
                               .section = part.section});
  if (is_queued && event != nullptr) results_.count_queued();
  if (polls) {
    lock.unlock();
    deliver(false);
    lock.lock();
  }
  ++ended_uses_;
}

bool MarkQueue::add(const Mark& mark, ThreadTimeline* timeline) noexcept {
  // Sections never take all of it.
  const bool has_room = pending_.load() < 4 * results_.max_pending();
  Event event = has_room ? record(false) : nullptr;
  const std::scoped_lock lock(mutex_);
  if (event != nullptr) push({.mark = mark, .event = event, .timeline = timeline});
  ++ended_uses_;
  return has_room;
}

void MarkQueue::take_queued() {
  if (const std::scoped_lock lock(mutex_); !queued_.empty()) queued_.swap(arriving_);
  for (Queued& queued : arriving_) oldest_.push_back(std::move(queued));
  arriving_.clear();
}

bool MarkQueue::is_passed(Queued& queued, bool wait, Ticks asked_at) {
  bool done = false;
  const bool answered = succeeds(fault_, [&] {
    done = backend_.is_done(queued.event);
    if (!done) queued.mark.not_before = std::max(queued.mark.not_before, asked_at);
    if (!done && wait) run_wait([&] { done = backend_.wait(queued.event); });
  });
  if (!answered) lose(queued, fault_.c_str());
  return done;
}

// A stream keeps its order, so one answer also serves for the earlier marks of the same thread.
// Marks of different threads may have been queued in another order than they were recorded in.
std::size_t MarkQueue::count_passed(bool wait) {
  const Ticks asked_at = shared_.clock.now();
  std::size_t passed = 0;
  std::size_t in_a_row = 0;
  while (passed < oldest_.size()) {
    if (oldest_[passed].event == nullptr) {
      ++passed;
      continue;
    }
    // The next section's end; and after a few, ever further on.
    const std::size_t least =
        passed + (in_a_row < 2 ? 0 : std::size_t{1} << std::min<std::size_t>(in_a_row, 16));
    std::size_t asked = passed;
    for (std::size_t at = passed + 1; at < oldest_.size(); ++at) {
      const bool is_far_enough =
          asked >= least && oldest_[asked].mark.kind != Mark::Kind::section_begin;
      if (is_far_enough || oldest_[at].thread != oldest_[passed].thread) break;
      if (oldest_[at].event != nullptr) asked = at;
    }
    if (is_passed(oldest_[asked], wait, asked_at)) {
      passed = asked + 1;
      ++in_a_row;
    } else if (oldest_[asked].event != nullptr && std::exchange(in_a_row, 0) < 2) {
      break;
    }
  }
  found_busy_at_.store(passed < oldest_.size() ? asked_at : 0, std::memory_order_relaxed);
  return passed;
}

void MarkQueue::lose(Queued& queued, const char* cause) noexcept {
  backend_.destroy(std::exchange(queued.event, nullptr));
  if (queued.mark.kind == Mark::Kind::section_end) results_.count_unqueued();
  if (queued.mark.kind != Mark::Kind::section_begin) results_.count_failed(*name_, cause);
}

void MarkQueue::read_time(Queued& queued) {
  Seconds since_latest{};
  const bool follows = latest_ != nullptr && succeeds(fault_, [&] {
                         since_latest = backend_.elapsed(latest_, queued.event);
                         if (!std::isfinite(since_latest.count())) throw Error(kImpossibleTime);
                       });
  if (!follows) ++origin_;
  latest_s_ = follows ? latest_s_ + since_latest.count() : 0;
  // Only finished events: to record an unfinished one again is undefined on some devices.
  if (Event earlier = std::exchange(latest_, queued.event)) finished_.push_back(earlier);
  queued.mark.has_time = true;
  queued.mark.origin = origin_;
  queued.mark.device_s = latest_s_;
}

void MarkQueue::begin_section(Queued& queued) {
  if (open_.empty()) covered_since_s_ = latest_s_;
  open_.push_back(std::move(queued));
}

void MarkQueue::end_section(const Queued& queued) {
  const auto own = std::ranges::find(open_, queued.section, &Queued::section);
  const Queued begun = std::move(*own);
  open_.erase(own);
  if (!queued.mark.has_time) return;
  const bool has_both = begun.mark.has_time && begun.mark.origin == origin_;
  if (!has_both || latest_s_ < begun.mark.device_s) {
    results_.count_unqueued();
    results_.count_failed(*name_, has_both ? kImpossibleTime : fault_.c_str());
    return;
  }
  // Sections that overlap cover the stream once, from the first's start to the last's end.
  const double covered_s = open_.empty() ? std::max(latest_s_ - covered_since_s_, 0.0) : 0;
  const DeviceSample& sample =
      samples_.emplace_back(DeviceSample{.path = begun.mark.path,
                                         .step_token = begun.step_token,
                                         .ns = to_ns(Seconds(latest_s_ - begun.mark.device_s)),
                                         .covered_ns = to_ns(Seconds(covered_s)),
                                         .stream = name_});
  if (!begun.details) return;
  shared_.add_metered_call({.path = sample.path, .cost = begun.details->cost, .ns = sample.ns});
  if (begun.details->slot != 0)
    shared_.profiles.add_device_time(begun.details->slot, begun.details->epoch, sample);
}

void MarkQueue::deliver(bool wait) noexcept {
  const bool has_work = pending_.load(std::memory_order_relaxed) > 0 || (wait && turn_.is_taken());
  if (!has_work || !turn_.take(wait)) return;
  std::size_t taken = 0;
  ThreadTimeline* timeline = nullptr;
  // Device times go first, so that a step is whole when its timeline reports it.
  const auto hand_over = [&] {
    results_.count_delivered(samples_.size());
    if (!samples_.empty()) shared_.steps.add(samples_);
    samples_.clear();
    if (timeline != nullptr) timeline->take(marks_);
    marks_.clear();
  };
  shared_.guarded([&] {
    take_queued();
    const std::size_t passed = count_passed(wait);
    if (passed == 0) return;
    const Ticks seen = shared_.clock.now();
    while (taken < passed) {
      Queued queued = std::move(oldest_.front());
      oldest_.pop_front();
      ++taken;
      if (queued.timeline != timeline) hand_over();
      timeline = queued.timeline;
      queued.mark.seen = seen;
      if (queued.event != nullptr) read_time(queued);
      marks_.push_back(queued.mark);
      if (queued.mark.kind == Mark::Kind::section_end) end_section(queued);
      if (queued.mark.kind == Mark::Kind::section_begin) begin_section(queued);
    }
    hand_over();
  });
  if (taken > 0) {
    const std::scoped_lock lock(mutex_);
    pending_.store(pending_.load(std::memory_order_relaxed) - taken, std::memory_order_relaxed);
    results_.attempt(*name_,
                     [&] { spare_.insert(spare_.end(), finished_.begin(), finished_.end()); });
    finished_.clear();
  }
  turn_.give_up();
}

}  // namespace stepwatch::detail
