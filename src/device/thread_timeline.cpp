#include "device/thread_timeline.hpp"

#include <algorithm>
#include <ctime>
#include <utility>

#include "record/finished_call.hpp"
#include "record/thread_tree.hpp"

namespace stepwatch::detail {
namespace {

constexpr const char* kUntimedPlace = "on the device";
constexpr unsigned kStretchShift = 32;
// Of calls, and of marks, in one stretch. The fewer are for a thread that may never step, and for
// one that is very far ahead of its device.
constexpr std::size_t kMostKept = std::size_t{1} << 16U;
constexpr std::size_t kFewestKept = 1024;
constexpr std::size_t kFarAhead = 16;  // stretches
constexpr std::size_t kMostPairedStreams = 64;
constexpr std::size_t kMostMovedBeside = 32;

std::uint64_t thread_cpu_ns(const Clock& clock) {
  timespec time{};
  if (clock.is_manual() || clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time) != 0) return 0;
  return static_cast<std::uint64_t>((time.tv_sec * 1'000'000'000) + time.tv_nsec);
}

std::int64_t device_ns(const Mark& mark) { return static_cast<std::int64_t>(mark.device_s * 1e9); }

}  // namespace

ThreadTimeline::ThreadTimeline(ThreadTree& tree, StepRow held, MarkEnd mark_end,
                               SpinLock& queues_mutex)
    : shared_(*tree.shared()),
      queues_mutex_(queues_mutex),
      tree_(tree),
      mark_end_(mark_end),
      most_calls_(tree.steps().has_stepped() ? kMostKept : kFewestKept),
      cpu_ns_(thread_cpu_ns(shared_.clock)),
      waiting_(1),
      most_marks_(most_calls_),
      retimer_(paths_, shared_.catalog.path(kRootPath, kUntimedPlace, kNoLayer, PathKind::gap)
                           .value_or(kRootPath)),
      step_(std::move(held)) {
  step_.excluded = false;
}

void ThreadTimeline::mark_end() noexcept {
  // A copy, since the back end may run code that follows another stream.
  if (const std::optional<Stream> stream = stream_) lacks_end_ = !mark_end_(tree_, *stream);
}

void ThreadTimeline::copy_calls() {
  const std::uint64_t calls = tree_.calls();
  std::uint64_t next =
      std::max(std::exchange(calls_copied_, calls), minus_or_zero(calls, kRingSize));
  for (; next < calls && calls_.size() < most_calls_; ++next) {
    const UnpackedCall call = unpack(tree_.ring[next % kRingSize]);
    HostCall& copy = calls_.emplace_back();
    copy.path = call.path;
    copy.start = ns_of(call.start);
    copy.end = copy.start + static_cast<std::int64_t>(call.ns);
  }
}

void ThreadTimeline::add_gap(PathId place, Ticks start, Ticks end) {
  if (calls_.size() < most_calls_)
    calls_.push_back({.path = place, .start = ns_of(start), .end = ns_of(end)});
}

void ThreadTimeline::end_stretch(Stretch stretch, const StepRow& row, Ticks start, Ticks end,
                                 bool follows_pause) {
  copy_calls();
  for (const Node* node = tree_.current.load(); node->parent != nullptr; node = node->parent) {
    calls_.push_back({.path = static_cast<PathId>(node->path),
                      .start = ns_of(peek(node->opened_at)),
                      .end = ns_of(end)});
  }
  const std::uint64_t cpu_before_ns = std::exchange(cpu_ns_, thread_cpu_ns(shared_.clock));

  const std::scoped_lock lock(mutex_);
  Waiting& ended = waiting_.back();
  ended.row = row;
  ended.calls.swap(calls_);
  const auto next = static_cast<std::uint32_t>(first_waiting_ + waiting_.size());
  Waiting& begun = waiting_.emplace_back();
  begun.marks.swap(spare_marks_);
  calls_.swap(spare_calls_);
  {
    const std::scoped_lock serials(queues_mutex_);
    ended.expected =
        static_cast<std::uint32_t>(std::exchange(serial_, std::uint64_t{next} << kStretchShift));
  }
  ended.stretch = stretch;
  ended.follows_pause = follows_pause;
  ended.lacks_end = std::exchange(lacks_end_, false);
  ended.start = start;
  ended.end = end;
  ended.cpu_ns = cpu_ns_ - cpu_before_ns;
  most_marks_ = kMostKept;
  most_calls_ = waiting_.size() > kFarAhead ? kFewestKept : kMostKept;
  // A device that has hung must not make them pile up without end.
  if (waiting_.size() > 2 * kMostPendingSteps) {
    waiting_.front().expected = waiting_.front().arrived;
    waiting_.front().lacks_end = waiting_.front().lacks_marks = true;
  }
  retime_finished();
}

void ThreadTimeline::end_step(std::uint64_t token) {
  const std::scoped_lock lock(mutex_);
  waiting_.size() > 1 ? waiting_[waiting_.size() - 2].then_steps.push_back(token) : report(token);
}

void ThreadTimeline::take(std::span<const QueuedMark> marks) {
  const std::scoped_lock lock(mutex_);
  for (const QueuedMark& queued : marks) {
    const Mark& mark = queued.mark;
    const std::uint32_t place =
        static_cast<std::uint32_t>(mark.serial >> kStretchShift) - first_waiting_;
    if (place >= waiting_.size()) continue;
    Waiting& own = waiting_[place];
    ++own.arrived;
    if (own.marks.size() < most_marks_ || mark.kind == Mark::Kind::stretch_end) {
      own.marks.push_back(mark);
    } else {
      own.lacks_marks = true;
    }
  }
  retime_finished();
}

bool ThreadTimeline::has_marks_under_way() {
  const std::scoped_lock lock(mutex_);
  if (waiting_.size() > 1) return true;
  const std::scoped_lock serials(queues_mutex_);
  return waiting_.back().arrived != static_cast<std::uint32_t>(serial_);
}

void ThreadTimeline::retime_finished() {
  while (waiting_.front().arrived == waiting_.front().expected) {
    Waiting finished = std::move(waiting_.front());
    waiting_.pop_front();
    ++first_waiting_;
    StepRow row = retime(finished);
    // Its work, or the last one's, is then in another stretch's time.
    row.excluded = std::exchange(last_lacked_end_, finished.lacks_end) || finished.lacks_end;
    if (!finished.follows_pause) pause_ = {};
    if (finished.stretch == Stretch::step) {
      row.pause = std::exchange(pause_, {});
      step_.add_part(std::move(row));
    } else if (finished.stretch != Stretch::nothing) {
      pause_.merge(as_pause(std::move(row), finished.stretch == Stretch::pause_after_loop));
    }
    for (const std::uint64_t token : finished.then_steps) report(token);
    (spare_marks_ = std::move(finished.marks)).clear();
    (spare_calls_ = std::move(finished.calls)).clear();
  }
}

void ThreadTimeline::report(std::uint64_t token) {
  RetimedStep step{.token = token, .row = std::exchange(step_, {})};
  if (step.row.timeline) step.rollout_ns = retimer_.rollout_ns(step.row);
  shared_.steps.add(std::move(step));
}

ThreadTimeline::StreamState& ThreadTimeline::state_of(const Mark& mark) {
  const auto known = std::ranges::find(streams_, mark.stream, &StreamState::stream);
  if (known != streams_.end()) [[likely]]
    return *known;
  if (streams_.size() == kMostPairedStreams) streams_.erase(streams_.begin());
  StreamState& added = streams_.emplace_back();
  added.stream = mark.stream;
  return added;
}

std::int64_t ThreadTimeline::pair_clocks(const Waiting& waiting) {
  for (const Mark& mark : waiting.marks) {
    if (mark.origin == 0) continue;
    StreamState& state = state_of(mark);
    if (std::exchange(state.origin, mark.origin) != mark.origin) {
      state.clock = {};
      state.latest.reset();
    }
    state.computes = state.computes || !mark.moves_data;
    state.clock.add(device_ns(mark), ns_of(mark.not_before), ns_of(mark.seen));
  }
  std::int64_t device_start = ns_of(waiting.start);
  for (StreamState& state : streams_) {
    state.clock.renew(ns_of(waiting.end));
    if (!state.times_steps() || !state.latest) continue;
    // With the clocks paired as they are now, so that a better pairing adds no time.
    device_start = std::max(device_start, std::min(state.clock.on_host(state.latest->device_ns),
                                                   ns_of(state.latest->seen)));
  }
  return device_start;
}

void ThreadTimeline::learn_paths(const Waiting& waiting) {
  PathId highest = kRootPath;
  for (const Mark& mark : waiting.marks) highest = std::max(highest, mark.path);
  for (const HostCall& call : waiting.calls) highest = std::max(highest, call.path);
  for (const auto* shares : {&waiting.row.split, &waiting.row.gaps})
    highest = std::max(highest, shares->empty() ? kRootPath : shares->back().path);
  if (highest >= paths_.size()) shared_.catalog.update(paths_);
}

StepRow ThreadTimeline::retime(Waiting& waiting) {
  if (!std::ranges::is_sorted(waiting.marks, {}, &Mark::serial))
    std::ranges::sort(waiting.marks, {}, &Mark::serial);
  const std::int64_t device_start = pair_clocks(waiting);
  if (std::ranges::none_of(streams_, &StreamState::times_steps)) return std::move(waiting.row);

  passed_.clear();
  for (const Mark& mark : waiting.marks) {
    StreamState& state = state_of(mark);
    const bool has_time = mark.origin != 0 && mark.origin == state.origin;
    if (!state.computes && has_time && mark.kind == Mark::Kind::section_end) {
      if (moved_beside_.size() == kMostMovedBeside) moved_beside_.erase(moved_beside_.begin());
      moved_beside_.push_back(
          {.kind = mark.kind, .path = mark.path, .passed = state.clock.on_host(device_ns(mark))});
    }
    if (!state.times_steps()) continue;
    if (has_time) state.latest = {.device_ns = device_ns(mark), .seen = mark.seen};
    PassedMark& passed = passed_.emplace_back();
    passed.kind = mark.kind;
    passed.path = mark.path;
    passed.recorded = ns_of(mark.recorded);
    passed.passed = has_time ? state.clock.on_host(device_ns(mark)) : 0;
  }
  const TimedStretch stretch{.row = waiting.row,
                             .start = ns_of(waiting.start),
                             .end = ns_of(waiting.end),
                             .device_start = device_start,
                             .calls = waiting.calls,
                             .marks = passed_,
                             .moved_beside = moved_beside_};
  if (!retimer_.shows_device_work(stretch)) return std::move(waiting.row);
  learn_paths(waiting);
  StepRow row = retimer_.retime(stretch);
  if (waiting.lacks_marks) retimer_.forget_open_sections();
  row.timeline->cpu_ns = waiting.cpu_ns;
  return row;
}

}  // namespace stepwatch::detail
