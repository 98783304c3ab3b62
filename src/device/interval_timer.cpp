#include <algorithm>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <stepwatch/detail/interval_timer.hpp>
#include <utility>
#include <vector>

#include "base/limits.hpp"
#include "device/interval_queue.hpp"
#include "device/stream.hpp"
#include "device/timer_results.hpp"

namespace stepwatch::detail {

struct TimerState {
  using Queues = std::vector<std::shared_ptr<IntervalQueue>>;

  explicit TimerState(std::shared_ptr<TimerResults> own_results)
      : results(std::move(own_results)) {}

  [[nodiscard]] std::shared_ptr<IntervalQueue> find(const Stream& stream) const {
    const auto found = std::ranges::find(queues, stream, &IntervalQueue::stream);
    return found != queues.end() ? *found : nullptr;
  }

  // Queues are made and destroyed outside the lock, because both call their back end.
  std::shared_ptr<IntervalQueue> queue_for(const Stream& stream) {
    if (const std::scoped_lock lock(mutex); auto known = find(stream)) return known;
    Queues released = all_queues();
    if (released.size() >= kStreamsKept) {
      for (const auto& old : released) old->deliver(false);
    }
    released.assign(1, std::make_shared<IntervalQueue>(stream, results));

    const std::scoped_lock lock(mutex);
    if (auto known = find(stream)) return known;
    for (auto old = queues.begin(); queues.size() >= kStreamsKept && old != queues.end();) {
      if (old->use_count() == 1 && (*old)->is_idle()) {
        released.push_back(std::move(*old));
        old = queues.erase(old);
      } else {
        ++old;
      }
    }
    return queues.emplace_back(released.front());
  }

  Queues all_queues() {
    const std::scoped_lock lock(mutex);
    return queues;
  }

  const std::shared_ptr<TimerResults> results;
  SpinLock mutex;
  Queues queues;
};

namespace {

void close_block(OpenBlock& block, bool cancelled) noexcept {
  const std::shared_ptr<IntervalQueue> queue = std::move(block.queue);
  if (queue && !queue->results().is_inherited()) queue->end(block, cancelled);
}

}  // namespace

IntervalTimer::IntervalTimer(Measures measures, const TimerOptions& options) {
  if (options.max_pending == 0) throw std::invalid_argument("max_pending must be at least 1");
  state_.store(new TimerState(std::make_shared<TimerResults>(measures, options)));
}

IntervalTimer::~IntervalTimer() {
  TimerState* own = state_.load();
  if (own->results->is_inherited()) return;
  own->results->close();
  delete own;
}

TimerState& IntervalTimer::state() {
  TimerState* known = state_.load();
  if (!known->results->is_inherited()) return *known;
  auto fresh = std::make_unique<TimerState>(std::make_shared<TimerResults>(known->results.get()));
  return state_.compare_exchange_strong(known, fresh.get()) ? *fresh.release() : *known;
}

template <class Action>
void IntervalTimer::with_state(Action action) noexcept {
  state_.load()->results->attempt("a device", [&] {
    TimerState& own = state();
    own.results->attempt("a device", [&] { action(own); });
  });
}

void IntervalTimer::add_reporter(Reporter reporter) {
  state().results->add_reporter(std::move(reporter));
}

OpenBlock IntervalTimer::begin(const Stream& stream, std::any metadata) noexcept {
  OpenBlock block;
  block.metadata = std::move(metadata);
  with_state([&](TimerState& own) {
    usable_backend(stream);
    std::shared_ptr<IntervalQueue> queue = own.queue_for(stream);
    if (queue->begin(block)) block.queue = std::move(queue);
  });
  return block;
}

void IntervalTimer::end(OpenBlock& block) noexcept { close_block(block, false); }

void IntervalTimer::cancel(OpenBlock& block) noexcept { close_block(block, true); }

void IntervalTimer::cancel_gaps() noexcept {
  with_state([](TimerState& own) {
    for (const auto& queue : own.all_queues()) queue->cancel_gap();
  });
}

std::size_t IntervalTimer::deliver(bool wait) noexcept {
  std::size_t delivered = 0;
  with_state([&](TimerState& own) {
    for (const auto& queue : own.all_queues()) delivered += queue->deliver(wait);
  });
  return delivered;
}

TimerCounts IntervalTimer::counts() noexcept {
  TimerCounts counts;
  with_state([&](const TimerState& own) { counts = own.results->counts(); });
  return counts;
}

}  // namespace stepwatch::detail
