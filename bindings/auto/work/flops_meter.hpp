// Gives the FLOPs of a loop's calls: from memory where it can, and else by watching them.
#pragma once

#include <chrono>

#include "auto/python_objects.hpp"
#include "auto/work/count_cache.hpp"
#include "auto/work/operator_watch.hpp"

namespace stepwatch::python {

class FlopsMeter {
 public:
  explicit FlopsMeter(nb::object operator_watch)
      : watch(std::move(operator_watch)), watch_state(nb::cast<WatchState&>(watch)) {}

  [[nodiscard]] bool is_watching() const { return watch_state.is_on; }
  [[nodiscard]] bool start_watching() const;
  void stop_watching() const;
  void suspend_watch() const;
  void resume_watch() const;

  // A watch can begin at any call, because the count up to each is remembered.
  void begin_call(Signature call, Hash detail = 0);
  // The last call raised. The rest of the sequence is watched, since it is like no other.
  void cancel_call();
  // Brings the total up to now.
  void update_total();
  // What follows belongs to no call.
  void pause();
  void start_over();
  // Returns whether a watch has slowed this update noticeably.
  bool end_update();

  nb::object watch;  // an OperatorWatch
  WatchState& watch_state;
  bool every_thread = false;
  std::optional<Count> total = Count{};  // of the open sequence, up to its last update_total()
  Hash last_key = 0;                     // of the sequence before the open one

 private:
  using Clock = std::chrono::steady_clock;
  // They are all watched, which shows whether shapes alone decide the cost.
  static constexpr std::int64_t kFirstUpdates = 3;
  static constexpr std::int64_t kFewestRechecked = 4;  // updates, after a count has changed

  [[nodiscard]] bool may_watch() const;
  void recheck_counts();

  CountCache cache_;
  CallSequence sequence_;
  std::optional<Count> before_ = Count{};  // the total before the last call
  std::optional<Clock::time_point> watch_began_;
  std::int64_t updates_ = 0;
  std::int64_t costly_watches_ = 0;
  std::int64_t readings_ = 0;
  std::int64_t watch_until_ = kFirstUpdates;
  std::int64_t rechecked_updates_ = kFewestRechecked;
  bool must_watch_ = true;
  bool is_cheap_ = false;
  bool has_failed_call_ = false;  // a pass has raised, so the sequence is not to be learnt
};

}  // namespace stepwatch::python
