#include <stdexcept>
#include <stepwatch/event_timer.hpp>

namespace stepwatch {

EventTimer::EventTimer(Stream stream)
    : stream_(std::move(stream)), timer_(detail::Measures::blocks, {}) {
  timer_.add_reporter([this](const detail::FinishedInterval& interval) {
    // An earlier interval can come late, if it could not be waited for.
    if (std::any_cast<std::uint64_t>(interval.metadata) == starts_) elapsed_ = interval.time;
  });
}

EventTimer::~EventTimer() {
  if (block_) detail::IntervalTimer::cancel(*block_);
}

void EventTimer::record_start(const Stream& stream) noexcept {
  if (block_) detail::IntervalTimer::cancel(*block_);
  elapsed_.reset();
  block_ = timer_.begin(stream, ++starts_);
}

std::optional<Seconds> EventTimer::record_end() {
  if (!block_) throw std::logic_error("record_end() needs a record_start() before it");
  finish();
  return elapsed_;
}

void EventTimer::finish() noexcept {
  if (!block_) return;
  const bool timed = block_->queue != nullptr;
  detail::IntervalTimer::end(*block_);
  block_.reset();
  if (timed) timer_.deliver(true);
}

}  // namespace stepwatch
