#include "diagnosis/detect/suspected_slowdowns.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/lists.hpp"
#include "data/operators/operator_sums.hpp"
#include "operators/operator_changes.hpp"

namespace stepwatch::detail {
namespace {

// Sizes are natural logarithms.
constexpr double kLeastJump = 0.2;
constexpr double kSpikeAboveJump = 1;
constexpr double kLeastLastingRatio = 1.1;
constexpr double kLeastShareOfOtherOperators = 0.4;  // of the rise

constexpr std::size_t kSideSteps = 8;
constexpr std::size_t kShortestSuspicion = 2 * kSideSteps;
constexpr std::size_t kKeptSteps = 3 * kSideSteps;
// So that their profiles do not crowd each other out. By then the baseline is seldom young.
constexpr std::size_t kMostSuspicions = 6;

// Larger shapes are left out, as batches may vary, and the steps' work shows them anyway.
bool runs_differently(const OperatorChange& change) {
  using Cause = OperatorChange::Cause;
  return change.cause == Cause::added || change.cause == Cause::removed ||
         change.cause == Cause::calls || !change.dtypes.after.empty();
}

// The first profile that lies in it, if the last one before it has other operators.
const OperatorProfile* witness_of(const Slowdown& slowdown,
                                  std::span<const OperatorProfile> profiles) {
  const OperatorProfile* before = nullptr;
  const OperatorProfile* during = nullptr;
  for (const OperatorProfile& each : profiles) {
    if (has_other_work(each)) continue;
    if (each.first_step < slowdown.shift.onset) before = &each;
    if (during == nullptr && slowdown.shift.holds(each.first_step)) during = &each;
  }
  if (before == nullptr || during == nullptr) return nullptr;
  double rise_s = 0;
  for (const auto& each :
       operator_changes(*before, *during, before->device && during->device).changes)
    rise_s += runs_differently(each) ? each.rise() : 0;
  const double lost_s = slowdown.lost_seconds() / static_cast<double>(slowdown.during.count);
  return rise_s >= kLeastShareOfOtherOperators * lost_s ? during : nullptr;
}

}  // namespace

void SuspectedSlowdowns::Suspicion::add(const Step& step) {
  if (step.value > most) return;
  slowdown.during.merge(step.row);
  slowdown.own_seconds += step.seconds;
  values += step.value;
  slowdown.shift.ratio = slowdown.shift.latest_ratio =
      std::exp((values / static_cast<double>(slowdown.during.count)) - level);
}

bool SuspectedSlowdowns::add_step(const StepRow& row, const StepFacts& facts) {
  if (row.count != 1 || facts.own_seconds() <= 0) return false;
  if (recent_.empty()) measure_ = facts.work.measure;
  if (facts.work.measure != measure_) return false;
  Step step;
  if (recent_.size() == kKeptSteps) {
    step = std::move(recent_.front());  // for its memory
    recent_.pop_front();
  }
  step.row = row;
  step.seconds = facts.own_seconds();
  step.value = std::log(facts.own_seconds() / facts.work.amount);
  recent_.push_back(std::move(step));
  bool has_lasted = false;
  for (Suspicion& each : all_) {
    if (each.slowdown.shift.end) continue;
    look_for_end(each);
    if (each.slowdown.shift.end) continue;
    each.add(back(kSideSteps));  // the newer ones may be past its end
    has_lasted = has_lasted || each.slowdown.during.count == kShortestSuspicion;
  }
  if (all_.size() < kMostSuspicions) look_for_jump();
  return has_lasted;
}

double SuspectedSlowdowns::median_of(std::size_t from_age, std::size_t to_age) const {
  std::array<double, kKeptSteps> values{};
  for (std::size_t age = from_age; age < to_age; ++age) values[age] = back(age).value;
  return upper_median(std::span(values).subspan(from_age, to_age - from_age));
}

// How many of the newest `steps` are best taken to be at the level `to`, and the rest at `from`.
std::size_t SuspectedSlowdowns::steps_since_edge(std::size_t steps, double from, double to) const {
  std::size_t best = 0;
  double best_score = 0;
  double score = 0;
  for (std::size_t age = 0; age < steps; ++age) {
    score += std::clamp((back(age).value - from) / (to - from), 0.0, 1.0) - 0.5;
    if (score <= best_score) continue;
    best = age + 1;
    best_score = score;
  }
  return best;
}

void SuspectedSlowdowns::look_for_jump() {
  if (recent_.size() < 2 * kSideSteps) return;
  const Step& first = back(kSideSteps - 1);
  const std::uint64_t earlier_onset = all_.empty() ? 0 : all_.back().slowdown.shift.onset;
  if (back((2 * kSideSteps) - 1).row.index < earlier_onset) return;
  const double before = median_of(kSideSteps, 2 * kSideSteps);
  const double after = median_of(0, kSideSteps);
  if (after - before < kLeastJump || steps_since_edge(2 * kSideSteps, before, after) != kSideSteps)
    return;
  Suspicion& suspicion = all_.emplace_back();
  suspicion.most = after + kSpikeAboveJump;
  suspicion.slowdown.shift.onset = first.row.index;
  suspicion.slowdown.onset_ns = first.row.start_ns;
  for (std::size_t age = recent_.size(); age-- > kSideSteps;) {
    if (back(age).value > after || back(age).row.index < earlier_onset) continue;
    suspicion.slowdown.before.merge(back(age).row);
    suspicion.level += back(age).value;
  }
  suspicion.level /= static_cast<double>(suspicion.slowdown.before.count);
}

void SuspectedSlowdowns::look_for_end(Suspicion& suspicion) const {
  LevelShift& shift = suspicion.slowdown.shift;
  const double size = std::log(shift.ratio);
  if (back((2 * kSideSteps) - 1).row.index < shift.onset ||
      median_of(0, 2 * kSideSteps) > suspicion.level + (std::max(size, kLeastJump) / 4))
    return;
  const double slow = suspicion.level + std::max(size, kLeastJump);
  const std::size_t normal = steps_since_edge(2 * kSideSteps, slow, suspicion.level);
  shift.end = back(std::max<std::size_t>(normal, 1) - 1).row.index;
}

void SuspectedSlowdowns::add_to(Incidents& incidents,
                                std::span<const OperatorProfile> profiles) const {
  // The newest first, since a profile that lies in two was taken for the later.
  for (const auto& each : last_to_first(all_)) {
    const Slowdown& slowdown = each.slowdown;
    if (slowdown.during.count < kShortestSuspicion || slowdown.shift.ratio < kLeastLastingRatio)
      continue;
    const OperatorProfile* witness = witness_of(slowdown, profiles);
    const auto holds_witness = [witness](const Slowdown& known) {
      return known.shift.holds(witness->first_step);
    };
    if (witness == nullptr || std::ranges::any_of(incidents.slowdowns, holds_witness)) continue;
    incidents.slowdowns.push_back(slowdown);
    incidents.slow_seconds += slowdown.lost_seconds();
  }
}

}  // namespace stepwatch::detail
