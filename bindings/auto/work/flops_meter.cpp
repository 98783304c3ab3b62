#include "auto/work/flops_meter.hpp"

namespace stepwatch::python {
namespace {

constexpr std::int64_t kUpdatesBetweenChecks = 200;
constexpr std::int64_t kMostRechecked = 256;
// In one update, as in a long rollout. The rest of it is watched only if it is new.
constexpr std::int64_t kEnoughReadings = 256;
// The budget for watches that slow an update.
constexpr std::int64_t kFreeWatches = 64;
constexpr std::int64_t kUpdatesForEachWatch = 20;

}  // namespace

bool FlopsMeter::start_watching() const {
  return is_true(call_method<"start">(watch, every_thread));
}

void FlopsMeter::stop_watching() const { call_method<"stop">(watch); }

void FlopsMeter::suspend_watch() const {
  if (watch_state.is_at_rest()) {
    ++watch_state.suspensions;
  } else {
    call_method<"suspend">(watch);
  }
}

void FlopsMeter::resume_watch() const {
  if (watch_state.is_at_rest()) {
    watch_state.suspensions = std::max(watch_state.suspensions - 1, 0);
  } else {
    call_method<"resume">(watch);
  }
}

void FlopsMeter::begin_call(Signature call, Hash detail) {
  const bool was_watching = is_watching();
  if (was_watching) update_total();
  sequence_.extend(std::move(call), detail);
  before_ = total;
  const bool has_seen_enough = readings_ > kEnoughReadings;
  if (!total || (was_watching && (has_failed_call_ || !has_seen_enough))) return;
  std::optional<Count> known = cache_.known(sequence_);
  if (was_watching) {
    if (!known) return;
    stop_watching();
  } else if (!known || (must_watch_ && !has_seen_enough)) {
    if (may_watch() && start_watching()) {
      if (!watch_began_) watch_began_ = Clock::now();
      return;
    }
    if (!known || updates_ < watch_until_) known = cache_.estimate(sequence_);
  }
  total = known;
}

void FlopsMeter::cancel_call() {
  call_method<"take">(watch);
  total = before_;
  has_failed_call_ = true;
  if (!is_watching() && !start_watching()) total.reset();
}

void FlopsMeter::update_total() {
  if (!is_watching() || !total) return;
  ++readings_;
  const Count so_far = *total;
  const Count count = so_far.plus(nb::cast<Count>(call_method<"take">(watch)));
  total = count;
  if (has_failed_call_) return;
  const auto earlier = count.compiled == 0 ? cache_.estimate(sequence_) : std::nullopt;
  if (earlier && earlier->compiled != 0 && count.model < earlier->model - (earlier->compiled / 2)) {
    total = earlier;  // a CUDA graph was replayed, which runs no operator
    return;
  }
  if (cache_.contradicts(sequence_, count)) recheck_counts();
  cache_.learn(sequence_, count);
}

void FlopsMeter::pause() {
  if (!is_watching()) return;
  update_total();
  stop_watching();
}

void FlopsMeter::start_over() {
  if (is_watching()) stop_watching();
  last_key = sequence_.key();
  sequence_.clear();
  total = Count{};
  has_failed_call_ = false;
}

bool FlopsMeter::end_update() {
  ++updates_;
  must_watch_ = updates_ < watch_until_ || updates_ % kUpdatesBetweenChecks == 0;
  if (readings_ == 0) return false;
  const Seconds taken =
      Clock::now() - std::exchange(watch_began_, {}).value_or(Clock::time_point());
  is_cheap_ = is_true(call_method<"was_cheap">(watch, std::exchange(readings_, 0), taken));
  if (!is_cheap_) ++costly_watches_;
  return !is_cheap_;
}

bool FlopsMeter::may_watch() const {
  return is_cheap_ || costly_watches_ < kFreeWatches + (updates_ / kUpdatesForEachWatch);
}

// Either the model has changed, or its cost depends on its data.
void FlopsMeter::recheck_counts() {
  if (updates_ >= watch_until_) {
    cache_ = {};
    rechecked_updates_ = kFewestRechecked;
  }
  if (watch_until_ != updates_ + rechecked_updates_) {
    rechecked_updates_ = std::min(2 * rechecked_updates_, kMostRechecked);
    watch_until_ = updates_ + rechecked_updates_;
  }
  must_watch_ = true;
}

}  // namespace stepwatch::python
