#include "device/mark_queue.hpp"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <utility>

#include "base/sums.hpp"
#include "device/thread_timeline.hpp"
#include "record/finished_call.hpp"

namespace stepwatch::detail {
namespace {

// A section's end does not ask again so soon after the device was found to be busy.
constexpr std::uint64_t kPollIntervalNs = 200'000;
// No launch fits in this, so sections that are so close can have one event between them.
constexpr std::uint64_t kBackToBackNs = 200;
constexpr const char* kImpossibleTime = "its events gave an impossible time";

// Threads' identities are addresses that lie far apart.
std::uint32_t short_thread_identity() {
  return static_cast<std::uint32_t>(thread_identity() >> 8U);
}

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
                     SharedState& shared, TimerResults& results, SpinLock& mutex)
    : stream_(std::move(stream)),
      backend_(stream_.backend()),
      known_(dynamic_cast<KnownBackend*>(&backend_)),
      traits_(known_ != nullptr ? known_->traits() : StreamTraits()),
      number_(number),
      name_(name),
      shared_(shared),
      results_(results),
      mutex_(mutex) {}

MarkQueue::~MarkQueue() {
  const auto destroy = [this](Event event) {
    if (event != nullptr) backend_.destroy(event);
  };
  for (std::size_t at = oldest_; at < taken_.size(); ++at) destroy(taken_[at].event);
  for (const Queued& queued : queued_) destroy(queued.event);
  std::ranges::for_each(spare_, destroy);
  destroy(latest_);
}

MarkQueue::Event MarkQueue::take_spare() noexcept {
  if (spare_.empty()) return nullptr;
  Event spare = spare_.back();
  spare_.pop_back();
  return spare;
}

// Kept and not destroyed: no call of the driver is known to be safe inside a graph capture.
void MarkQueue::keep_spare(Event spare) noexcept {
  if (spare != nullptr) results_.attempt(*name_, [&] { spare_.push_back(spare); });
}

MarkQueue::Event MarkQueue::record(Event spare, bool for_section) noexcept {
  Event recorded = nullptr;
  const bool answered = results_.attempt(*name_, [&] { recorded = backend_.record(spare); });
  if (recorded == nullptr && answered && for_section) results_.count_skipped();
  return recorded;
}

inline MarkQueue::Queued* MarkQueue::push(Mark::Kind kind, const TreeNode& node, Ticks recorded,
                                          Event event, ThreadTimeline* timeline) noexcept {
  Queued* added = nullptr;
  if (!results_.attempt(*name_, [&] { added = &queued_.emplace_back(); })) return nullptr;
  added->mark.kind = kind;
  added->mark.moves_data = node.moves_data && kind <= Mark::Kind::section_end;
  added->mark.path = node.path_id();
  added->mark.stream = number_;
  added->mark.not_before = added->mark.recorded = recorded;
  if (timeline != nullptr) added->mark.serial = timeline->next_serial();
  added->event = event;
  added->timeline = timeline;
  added->thread = short_thread_identity();
  pending_.store(pending_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  return added;
}

bool MarkQueue::follows_at_once(const Span& span) const noexcept {
  // A back end of the program's own may launch in no time at all.
  if (known_ == nullptr || traits_.is_host || shared_.clock.is_manual() || queued_.empty())
    return false;
  const Queued& last = queued_.back();
  if (!last.is_pending_section || last.thread != short_thread_identity()) return false;
  const UnpackedCall call = unpack(span.thread->ring[(span.thread->calls() - 1) % kRingSize]);
  return call.path == last.mark.path && call.start <= last.mark.recorded &&
         shared_.clock.ns_between(call.start, span.start) <= call.ns + kBackToBackNs;
}

OpenDevicePart MarkQueue::begin(const Span& span, ThreadTimeline* timeline,
                                const LaunchDetails* details) noexcept {
  const auto has_room = [this] { return pending_.load() < 2 * results_.max_pending(); };
  if (!has_room()) deliver(false);
  const bool is_timed = has_room();
  if (!is_timed) results_.count_dropped(*name_);
  std::unique_lock lock(mutex_);
  const bool shares_event = is_timed && follows_at_once(span);
  const Ticks shared_at = shares_event ? queued_.back().mark.recorded : 0;
  Event spare = take_spare();
  Event event = nullptr;
  if (is_timed && !shares_event) {
    lock.unlock();
    event = record(spare, true);
    lock.lock();
  }
  if (event == nullptr) keep_spare(spare);
  Queued* added =
      event != nullptr || shares_event
          ? push(Mark::Kind::section_begin, TreeNode::of(*span.node), span.start, event, timeline)
          : nullptr;
  if (added == nullptr) {
    --uses_;
    return {};
  }
  added->shares_event = shares_event;
  if (shares_event) added->mark.not_before = shared_at;
  added->section = ++sections_;
  added->step_token = shared_.step_token.load();
  added->has_details =
      details != nullptr && results_.attempt(*name_, [&] { details_.push_back(*details); });
  return {.queue = this,
          .timeline = timeline,
          .spare = take_spare(),
          .node = span.node,
          .section = sections_};
}

void MarkQueue::end(const OpenDevicePart& part, bool cancelled) noexcept {
  const Ticks now = shared_.clock.now();
  Event event = cancelled ? nullptr : record(part.spare, true);
  const Ticks busy_at = found_busy_at_.load(std::memory_order_relaxed);
  // Also for itself, since the process may end with no further call.
  const bool polls = event != nullptr &&
                     (busy_at == 0 || shared_.clock.ns_between(busy_at, now) > kPollIntervalNs);
  std::unique_lock lock(mutex_);
  if (event == nullptr) keep_spare(part.spare);
  if (Queued* added =
          push(Mark::Kind::section_end, TreeNode::of(*part.node), now, event, part.timeline)) {
    added->section = static_cast<std::uint32_t>(part.section);
    added->is_pending_section = event != nullptr;
    pending_sections_ += event != nullptr ? 1 : 0;
  }
  if (polls) {
    lock.unlock();
    deliver(false);
    lock.lock();
  }
  --uses_;
}

bool MarkQueue::add(Mark::Kind kind, const TreeNode& open, ThreadTimeline* timeline) noexcept {
  const Ticks now = shared_.clock.now();
  // Sections never take all of it.
  const bool has_room = pending_.load() < 4 * results_.max_pending();
  std::unique_lock lock(mutex_);
  Event spare = take_spare();
  lock.unlock();
  Event event = has_room && timeline != nullptr ? record(spare, false) : nullptr;
  lock.lock();
  event != nullptr ? static_cast<void>(push(kind, open, now, event, timeline)) : keep_spare(spare);
  --uses_;
  return has_room;
}

void MarkQueue::take_queued() {
  if (2 * oldest_ >= taken_.size()) {
    taken_.erase(taken_.begin(), taken_.begin() + static_cast<std::ptrdiff_t>(oldest_));
    oldest_ = 0;
  }
  const std::scoped_lock lock(mutex_);
  if (taken_.empty()) taken_.swap(queued_);
  taken_.insert(taken_.end(), queued_.begin(), queued_.end());
  queued_.clear();
}

bool MarkQueue::is_passed(Queued& queued, bool wait, Ticks asked_at) {
  bool done = false;
  const bool answered = succeeds(fault_, [&] {
    done = backend_.is_done(queued.event);
    if (!done) queued.mark.not_before = std::max(queued.mark.not_before, asked_at);
    if (!done && wait) run_wait([&] { done = backend_.wait(queued.event); });
  });
  if (answered) return done;
  backend_.destroy(std::exchange(queued.event, nullptr));
  // A section's is counted at its end.
  if (queued.mark.kind != Mark::Kind::section_begin) results_.count_failed(*name_, fault_.c_str());
  return false;
}

// A stream keeps its order, so one answer also serves for the earlier marks of the same thread.
// Marks of different threads may have been queued in another order than they were recorded in.
std::size_t MarkQueue::first_not_passed(bool wait) {
  constexpr std::size_t kLongestRun = 6;
  const Ticks asked_at = shared_.clock.now();
  std::size_t first = oldest_;
  std::size_t in_a_row = 0;
  while (first < taken_.size()) {
    if (taken_[first].event == nullptr) {
      ++first;
      continue;
    }
    // The next section's end; and after a few, ever further on.
    const std::size_t least = first + (in_a_row < 2 ? 0 : std::size_t{1} << (2 * in_a_row));
    std::size_t asked = first;
    for (std::size_t at = first + 1; at < taken_.size(); ++at) {
      const bool is_far_enough =
          asked >= least && taken_[asked].mark.kind != Mark::Kind::section_begin;
      if (is_far_enough || taken_[at].thread != taken_[first].thread) break;
      if (taken_[at].event != nullptr) asked = at;
    }
    if (is_passed(taken_[asked], wait, asked_at)) {
      first = asked + 1;
      in_a_row = std::min(in_a_row + 1, kLongestRun);
    } else if (taken_[asked].event != nullptr && std::exchange(in_a_row, 0) < 2) {
      break;
    }
  }
  found_busy_at_.store(first < taken_.size() ? asked_at : 0, std::memory_order_relaxed);
  return first;
}

void MarkQueue::read_time(const Queued& queued) {
  double since_latest_s = 0;
  const bool is_read = succeeds(fault_, [&] {
    if (const auto ns = known_ != nullptr ? known_->timestamp_ns(queued.event) : std::nullopt) {
      const auto difference =
          static_cast<std::int64_t>(*ns - std::exchange(latest_timestamp_ns_, *ns));
      since_latest_s = static_cast<double>(difference) * 1e-9;
    } else if (latest_ != nullptr) {
      since_latest_s = backend_.elapsed(latest_, queued.event).count();
      if (!std::isfinite(since_latest_s)) throw Error(kImpossibleTime);
    }
  });
  const bool follows = is_read && latest_ != nullptr;
  if (!follows) ++origin_;
  latest_s_ = follows ? latest_s_ + since_latest_s : 0;
  // Only finished events: to record an unfinished one again is undefined on some devices.
  if (Event earlier = std::exchange(latest_, queued.event)) finished_.push_back(earlier);
}

void MarkQueue::begin_section(const Queued& queued) {
  if (open_.empty()) covered_since_s_ = latest_s_;
  OpenSection& begun = open_.emplace_back();
  begun.section = queued.section;
  begun.origin = queued.mark.origin;
  begun.device_s = latest_s_;
  begun.step_token = queued.step_token;
  if (!queued.has_details) return;
  begun.details = std::make_unique<LaunchDetails>();
  const std::scoped_lock lock(mutex_);
  *begun.details = details_.front();
  details_.pop_front();
}

void MarkQueue::end_section(const Queued& queued) {
  if (open_.back().section != queued.section)
    std::swap(*std::ranges::find(open_, queued.section, &OpenSection::section), open_.back());
  measure_section(open_.back(), queued);
  open_.pop_back();
}

void MarkQueue::measure_section(const OpenSection& begun, const Queued& queued) {
  ended_sections_ += queued.is_pending_section ? 1 : 0;
  if (queued.event == nullptr) return;
  if (begun.origin != origin_ || latest_s_ < begun.device_s) {
    results_.count_failed(*name_, begun.origin == origin_ ? kImpossibleTime : fault_.c_str());
    return;
  }
  const auto ns_since = [this](double start_s) {
    return to_ns(Seconds(std::max(latest_s_ - start_s, 0.0)));
  };
  DeviceSample& sample = samples_.emplace_back();
  sample.path = queued.mark.path;
  sample.step_token = begun.step_token;
  sample.ns = ns_since(begun.device_s);
  // Sections that overlap cover the stream once, from the first's start to the last's end.
  sample.covered_ns = open_.size() == 1 ? ns_since(covered_since_s_) : 0;
  sample.stream = name_;
  if (!begun.details) return;
  shared_.add_metered_call({.path = sample.path, .cost = begun.details->cost, .ns = sample.ns});
  if (begun.details->slot != 0)
    shared_.profiles.add_device_time(begun.details->slot, begun.details->epoch, sample);
}

void MarkQueue::read_times(std::size_t until) {
  const Ticks seen = shared_.clock.now();
  while (oldest_ < until) {
    const std::size_t first = oldest_;
    ThreadTimeline* timeline = taken_[first].timeline;
    while (oldest_ < until && taken_[oldest_].timeline == timeline) {
      Queued& queued = taken_[oldest_++];
      queued.mark.seen = seen;
      if (queued.event != nullptr) read_time(queued);
      if (!queued.shares_event) last_has_time_ = queued.event != nullptr;
      queued.mark.origin = last_has_time_ ? origin_ : 0;
      queued.mark.device_s = latest_s_;
      if (queued.mark.kind == Mark::Kind::section_end) end_section(queued);
      if (queued.mark.kind == Mark::Kind::section_begin) begin_section(queued);
    }
    // Device times go first, so that a step is whole when its timeline reports it.
    if (!samples_.empty()) shared_.steps.add(samples_);
    samples_.clear();
    if (timeline != nullptr) timeline->take(std::span(taken_).subspan(first, oldest_ - first));
  }
}

void MarkQueue::deliver(bool wait) noexcept {
  const bool has_work = pending_.load(std::memory_order_relaxed) > 0 || (wait && turn_.is_taken());
  if (!has_work || !turn_.take(wait)) return;
  std::size_t before = oldest_;
  const auto take_in = [&] {
    take_queued();
    before = oldest_;
    if (const std::size_t until = first_not_passed(wait); until > oldest_) read_times(until);
  };
  // A driver's calls then need not each let go of the GIL.
  shared_.guarded([&] { known_ != nullptr && !traits_.is_host ? run_wait(take_in) : take_in(); });
  if (oldest_ > before) {
    const std::scoped_lock lock(mutex_);
    pending_.store(pending_.load(std::memory_order_relaxed) - (oldest_ - before),
                   std::memory_order_relaxed);
    pending_sections_ -= std::exchange(ended_sections_, 0);
    results_.attempt(*name_,
                     [&] { spare_.insert(spare_.end(), finished_.begin(), finished_.end()); });
    finished_.clear();
  }
  turn_.give_up();
}

}  // namespace stepwatch::detail
