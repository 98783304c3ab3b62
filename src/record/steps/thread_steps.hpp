// One thread's open step, and the split of its time by section.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "record/shared_state.hpp"
#include "record/steps/adapter_work.hpp"
#include "record/steps/paused_calls.hpp"
#include "record/steps/step_timeline.hpp"
#include "record/tree_node.hpp"

namespace stepwatch::detail {

class ThreadSteps {
 public:
  ThreadSteps(SharedState& shared, const ThreadState& thread, std::uint64_t kernel_id,
              TreeNode& root, PausedCalls& paused)
      : shared_(shared), thread_(thread), kernel_id_(kernel_id), root_(root), paused_(paused) {}

  // Wakes a dormant node that is about to be used. A thread's first section starts its first step.
  void include(TreeNode& node);

  // Counts the end of a call that ran in slices, whose time the step already has.
  void count_call(PathId path) noexcept;

  void close();
  // The time and work since the last step belong to none.
  void restart();
  // As restart, but the step starts as a thread's first does: with its first loop or section.
  void start_over();

  // An adapter's calls, as `Stages` describes them.
  void hold(bool complete);
  void hold_until_read();
  void extend_held();
  void commit();
  void forget_steps();
  void skip_time();
  void begin_idle() noexcept;
  void end_idle() noexcept;
  void skip_idle_time();
  void add_gap(std::string_view place, std::uint64_t ns);
  // Stacks that were sampled in `parent` since the last mark belong to `path`.
  void name_samples_since_mark(PathId parent, PathId path);
  void exclude() noexcept;
  // The loop goes on, if it was said to have ended.
  void resume_loop();
  // It has begun `node`, at `now`.
  void note_adapter(const TreeNode& node, Ticks now);
  AdapterWork& adapter_work() noexcept { return adapter_work_; }
  // Before this thread reads its recorder: brings in what only waits for a sign that it is over.
  void finish_paused();

  // No request was open from `from_ns` until `until_ns`. If that is most of this thread's open
  // step, which has done nothing else, then it was idle.
  void skip_wait_for_request(std::int64_t from_ns, std::int64_t until_ns);

  // Gives the number of steps so far, for end_loop.
  std::uint64_t begin_loop();
  void end_loop(std::uint64_t steps_before) noexcept;

  // From now on, steps wait for their device, which gives them their times.
  void set_timeline(std::shared_ptr<StepTimeline> timeline) { timeline_ = std::move(timeline); }
  [[nodiscard]] StepTimeline* timeline() const noexcept { return timeline_.get(); }
  [[nodiscard]] const StepRow& held() const noexcept { return held_; }

  // From any thread.
  [[nodiscard]] bool has_stepped() const noexcept { return closed_.load() != 0; }

 private:
  struct RoleTimes {
    std::uint64_t rollout_ns = 0;
    bool has_update = false;
    bool has_compiled = false;
    NamedTimes named;
  };

  [[nodiscard]] bool loop_has_ended() const noexcept {
    return shared_.loop_ended_on.load() == kernel_id_;
  }
  [[nodiscard]] bool another_thread_serves() const noexcept {
    const std::uint64_t serving = shared_.serving_thread.load();
    return serving != 0 && serving != kernel_id_;
  }
  // Keeps account of time that belongs to no step.
  void leave_out(StepRow skipped, Ticks start, Ticks now);
  // Gives each active node's time since the last call, and puts the idle ones to sleep, so that a
  // step costs what it used and not what the thread has ever used.
  StepRow take_split(Ticks now, RoleTimes& roles);

  // Adds the time since the last call to the held step.
  void take_part();
  void drop_forgotten_step();
  void set_between_loops(bool between) noexcept;
  void discard_time(bool for_all_threads);
  void discard_idle_time();
  void begin_again(Ticks now, bool for_all_threads);
  Share take_share(TreeNode& node, Ticks now) const;
  // True when it now sleeps.
  bool sleep_unless_open(TreeNode& node) const;

  SharedState& shared_;
  const ThreadState& thread_;
  const std::uint64_t kernel_id_;
  TreeNode& root_;
  PausedCalls& paused_;
  AdapterWork adapter_work_;
  std::shared_ptr<StepTimeline> timeline_;
  StepRow held_;  // with a count of 1 while there is one
  bool held_is_complete_ = false;
  bool held_ends_at_read_ = false;
  bool has_request_ = false;
  std::uint64_t times_forgotten_ = 0;  // when the step was held
  RoleTimes held_roles_;
  TimeSplit pause_;  // since the last step
  Shares gaps_;      // since the last split
  std::vector<std::pair<std::string, PathId>> places_;
  bool excluded_ = false;  // the open step
  std::vector<TreeNode*> active_;
  bool sorted_ = true;
  std::optional<Ticks> start_;
  std::atomic<std::uint64_t> closed_{0};
  std::uint64_t loop_depth_ = 0;
  bool between_loops_ = true;
};

}  // namespace stepwatch::detail
