#include "runtime/live/profile_schedule.hpp"

#include <algorithm>
#include <utility>

#include "base/lists.hpp"
#include "data/operators/operator_sums.hpp"

namespace stepwatch::detail {
namespace {

constexpr double kMostOverheadShare = 0.005;  // of the run's time
constexpr std::size_t kStepsBeforeProfile = 3;
constexpr std::size_t kRecentStepsKept = 5;
constexpr double kLongStepS = 0.2;
constexpr std::uint64_t kFewLongSteps = 3;
constexpr std::uint64_t kFewShortSteps = 5;
constexpr std::uint64_t kAlignmentOfRanks = 8;
constexpr int kMostRetries = 2;
// A creep is profiled again each time that it has grown by so much.
constexpr double kFurtherGrowth = 1.3;
constexpr double kOutlierRatio = 2.5;
// torch's profiler keeps every event, so it must not stay on in a long pause.
constexpr double kLeastPatienceS = 5;
constexpr double kPatienceInProfiles = 10;
// CUPTI is torn down by a later call of the driver, and must not be started before that is over.
constexpr double kTeardownS = 2;

}  // namespace

void ProfileSchedule::turn_on(bool among_ranks) {
  const std::scoped_lock lock(mutex_);
  alignment_ = among_ranks ? kAlignmentOfRanks : 1;
  is_on_.store(true);
}

void ProfileSchedule::request() {
  const std::scoped_lock lock(mutex_);
  is_requested_ = true;
  pause_steps_ = paused_until_ = 0;
}

void ProfileSchedule::start_over() {
  const std::scoped_lock lock(mutex_);
  recent_s_.clear();
  slow_since_ = profiled_step_ = std::nullopt;
  not_before_.closed_steps = pause_steps_ = paused_until_ = 0;
  start_at_.store(kNever);
  slows_until_.store(0);
  abandon_at_s_.store(0);
  if (attempt_ && attempt_->profile) attempt_.reset();
}

double ProfileSchedule::recent_step_s() const {
  return recent_s_.empty() ? 0 : upper_median(recent_s_);
}

bool ProfileSchedule::can_afford(Moment now) const {
  return spent_s_ + next_cost_s_ <= kMostOverheadShare * now.seconds;
}

std::optional<OperatorProfile::Reason> ProfileSchedule::wanted(Moment now) const {
  if (now.closed_steps < std::max(not_before_.closed_steps, paused_until_) ||
      now.seconds < not_before_.seconds)
    return std::nullopt;
  if (is_requested_) return Reason::requested;
  if (recent_s_.size() < kStepsBeforeProfile) return std::nullopt;
  // What the first costs is not known beforehand, and it is paid back before the next.
  if (spent_s_ > 0 && !can_afford(now)) return std::nullopt;
  if (!profiled_step_) return Reason::usual;
  const bool is_news = slow_since_ > profiled_step_ ||
                       (slow_since_ && recent_step_s() >= kFurtherGrowth * profiled_step_s_);
  return is_news ? std::optional(Reason::slowdown) : std::nullopt;
}

std::optional<OperatorProfile> ProfileSchedule::add_step(const ScheduledStep& step, Moment now) {
  const std::scoped_lock lock(mutex_);
  slow_since_ = step.slow_since;
  if (step.is_steady && !step.has_other_work) {
    recent_s_.push_back(step.seconds);
    if (recent_s_.size() > kRecentStepsKept) recent_s_.pop_front();
  }
  if (!attempt_) {
    if (start_at_.load() == kNever && wanted(now))
      start_at_.store(((now.closed_steps / alignment_) + 1) * alignment_);
    return std::nullopt;
  }
  const std::uint64_t first = attempt_->begun.closed_steps;
  if (step.index < first) return std::nullopt;
  // Some loops close a step only as the next begins, so the profile may reach one step further.
  attempt_->has_other_work = attempt_->has_other_work || step.has_other_work;
  attempt_->steps_s += step.seconds;
  if (step.index > first && step.index < first + attempt_->steps)
    attempt_->longest_s = std::max(attempt_->longest_s, step.seconds);
  if (!attempt_->profile || step.index < first + attempt_->steps) return std::nullopt;
  Attempt attempt = std::move(*attempt_);
  attempt_.reset();
  return judge(std::move(attempt), now);
}

std::optional<OperatorProfile> ProfileSchedule::judge(Attempt attempt, Moment now) {
  if (!attempt.profile) return std::nullopt;
  OperatorProfile& profile = *attempt.profile;
  profile.wall = std::min(profile.wall, Seconds(attempt.steps_s));  // without a server's idle time
  const bool has_outlier =
      attempt.longest_s * static_cast<double>(attempt.steps) > kOutlierRatio * profile.wall.count();
  const bool can_retry = failures_ < kMostRetries && can_afford(now);
  if ((attempt.has_other_work || has_outlier) && can_retry) {
    ++failures_;
    return std::nullopt;
  }
  if (attempt.has_other_work)
    profile.note.append(profile.note.empty() ? "" : " ").append(kOtherWorkNote);
  profile.cost = Seconds(std::exchange(untold_s_, 0));
  is_requested_ = is_requested_ && attempt.reason != Reason::requested;
  if (attempt.has_other_work && failures_ < kMostRetries) {
    ++failures_;  // it is kept, and taken again once that can be afforded
    return std::move(profile);
  }
  failures_ = 0;
  profiled_step_ = profile.first_step;
  profiled_step_s_ = recent_step_s();
  return std::move(profile);
}

std::optional<OperatorProfile> ProfileSchedule::take_unjudged() {
  const std::scoped_lock lock(mutex_);
  if (!attempt_ || !attempt_->profile) return std::nullopt;
  Attempt attempt = std::move(*attempt_);
  attempt_.reset();
  return judge(std::move(attempt), {});  // at which no retry can be afforded
}

ProfileSchedule::Action ProfileSchedule::due(Moment now) const noexcept {
  const std::uint64_t stop_at = stop_at_.load();
  if (stop_at == kNever) return now.closed_steps >= start_at_.load() ? Action::start : Action::none;
  // This comes first, as the only thread that can stop a profile may never come back.
  if (now.seconds >= abandon_at_s_.load()) return Action::abandon;
  return now.closed_steps >= stop_at ? Action::stop : Action::none;
}

bool ProfileSchedule::begin(Moment now) {
  const std::scoped_lock lock(mutex_);
  const std::optional<Reason> reason = wanted(now);
  if (start_at_.exchange(kNever) == kNever || attempt_ || !reason) return false;
  const std::uint64_t steps = recent_step_s() >= kLongStepS ? kFewLongSteps : kFewShortSteps;
  attempt_ = Attempt{.reason = *reason, .begun = now, .started_s = now.seconds, .steps = steps};
  abandon_at_s_.store(std::numeric_limits<double>::infinity());
  stop_at_.store(now.closed_steps + steps);
  slows_until_.store(kNever);
  return true;
}

void ProfileSchedule::note_started(Moment now) {
  const std::scoped_lock lock(mutex_);
  if (!attempt_) return;
  attempt_->started_s = now.seconds;
  const double expected_s = recent_step_s() * static_cast<double>(attempt_->steps);
  abandon_at_s_.store(now.seconds + std::max(kLeastPatienceS, kPatienceInProfiles * expected_s));
}

void ProfileSchedule::end_attempt(double cost_s, std::uint64_t slowed_until, Moment now) {
  spent_s_ += cost_s;
  untold_s_ += cost_s;
  stop_at_.store(kNever);
  slows_until_.store(slowed_until);
  not_before_ = {.closed_steps = slowed_until, .seconds = now.seconds};
}

void ProfileSchedule::finish(OperatorProfile profile, Moment stopped, Moment now) {
  const std::scoped_lock lock(mutex_);
  if (!attempt_ || attempt_->profile) return;
  std::optional<OperatorProfile>& result = attempt_->profile;
  profile.reason = attempt_->reason;
  profile.first_step = attempt_->begun.closed_steps;
  profile.steps = attempt_->steps = stopped.closed_steps - profile.first_step;
  profile.wall = Seconds(stopped.seconds - attempt_->started_s);
  // What CUPTI adds to each launch shows only in the steps' time.
  const double usual_s = recent_step_s() * static_cast<double>(profile.steps);
  const double excess_s = profile.device ? std::min(profile.wall.count() - usual_s, usual_s) : 0;
  const double to_start_s = attempt_->started_s - attempt_->begun.seconds;
  next_cost_s_ = std::max(profile.cost.count(), excess_s) + (now.seconds - stopped.seconds);
  end_attempt(to_start_s + next_cost_s_, now.closed_steps + (profile.device ? 2 : 1), now);
  if (profiled_step_) next_cost_s_ += to_start_s;  // the first start loads libraries
  if (profile.device) not_before_.seconds += kTeardownS;
  pause_steps_ = 0;
  result = std::move(profile);
}

void ProfileSchedule::abandon(Moment stopped, Moment now) {
  constexpr std::uint64_t kStepsUntilNextTry = 8;
  const std::scoped_lock lock(mutex_);
  start_at_.store(kNever);
  if (attempt_ && !attempt_->profile) {
    const double to_start_s = attempt_->started_s - attempt_->begun.seconds;
    const double to_stop_s =
        stopped.seconds >= attempt_->begun.seconds ? now.seconds - stopped.seconds : 0;
    end_attempt(to_start_s + std::max(to_stop_s, next_cost_s_), now.closed_steps + 1, now);
    attempt_.reset();
    pause_steps_ = std::max(2 * pause_steps_, kStepsUntilNextTry);
    paused_until_ = now.closed_steps + pause_steps_;
  }
  not_before_.closed_steps = now.closed_steps + kStepsUntilNextTry;
}

}  // namespace stepwatch::detail
