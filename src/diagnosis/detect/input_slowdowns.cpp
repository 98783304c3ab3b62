#include "diagnosis/detect/input_slowdowns.hpp"

#include <algorithm>

#include "base/sums.hpp"
#include "diagnosis/explain/attribution.hpp"

namespace stepwatch::detail {
namespace {

constexpr std::uint64_t kRestSteps = 16;
constexpr std::uint64_t kShortestInputSlowdown = 48;
constexpr std::uint64_t kOnsetError = 3;
constexpr double kLeastInputRatio = 1.05;

// How the steps of a slowdown differ from those before it, in seconds at the same work.
struct InputRise {
  InputRise(const Slowdown& slowdown, const PathList& paths)
      : before(slowdown.before, paths), during(slowdown.during, paths) {}

  [[nodiscard]] bool is_singled_out() const {
    return attribute(before, during, {.scale = scale}).singles_out(Stage::input);
  }
  [[nodiscard]] double ratio_from(double rise) const {
    return 1 + ratio(rise, step_before).value_or(0);
  }
  // Not where the host only waits less for its device, nor where everything grew alike.
  [[nodiscard]] bool is_a_slowdown() const {
    return ratio_from(input) >= kLeastInputRatio && rest > -input / 2 &&
           input * (step_before - input_before) >= kOutgrowth * rest * input_before;
  }

  MeanStep before;
  MeanStep during;
  double scale = ratio(during.work, before.work).value_or(1);
  double input_before = scale * before.seconds_in(Stage::input);
  double step_before = scale * before.own_seconds();
  double input = during.seconds_in(Stage::input) - input_before;
  double rest = during.own_seconds() - step_before - input;
};

bool overlap(const Slowdown& one, const Slowdown& other) {
  return one.shift.onset < other.shift.until() && other.shift.onset < one.shift.until();
}

bool begin_together(std::uint64_t one, std::uint64_t other) {
  return std::max(one, other) - std::min(one, other) <= kOnsetError;
}

bool is_same_slowdown(const Slowdown& whole, const Slowdown& input, const PathList& paths) {
  const std::uint64_t input_reach = input.shift.onset + input.during.count;
  if (!overlap(whole, input) || input_reach - kShortestInputSlowdown > whole.shift.until())
    return false;
  // Noise in the rest of the step can make a jump in the input look like a creep.
  if (whole.shift.creeping && !input.shift.creeping) return false;
  if (begin_together(whole.shift.onset, input.shift.onset)) return true;
  const bool has_vague_onset = whole.shift.creeping || input.shift.creeping;
  return has_vague_onset && InputRise(whole, paths).is_singled_out();
}

void narrow(Slowdown& slowdown, SlowdownScope scope, const InputRise& rise) {
  const double own_ratio = rise.ratio_from(scope == SlowdownScope::input ? rise.input : rise.rest);
  slowdown.scope = scope;
  slowdown.own_seconds *= ratio(own_ratio, rise.ratio_from(rise.input + rise.rest)).value_or(1);
  slowdown.shift.latest_ratio *= own_ratio / slowdown.shift.ratio;
  slowdown.shift.ratio = own_ratio;
}

}  // namespace

bool InputSlowdownDetector::check_step(const StepFacts& facts, const SlowdownTracker& whole) {
  if (steps_ == 0 && facts.input <= 0) return false;
  if (steps_ == 0) measure_ = facts.work.measure;
  if (facts.work.measure != measure_) return false;
  if (steps_ < kRestSteps) {
    const double rest = std::max(facts.own_seconds() - facts.input, 0.0) / facts.work.amount;
    rest_ = steps_++ == 0 ? rest : std::min(rest_, rest);
    return false;
  }
  const double seconds = facts.input + (rest_ * facts.work.amount);
  if (tracker_.check_step({.index = facts.index, .seconds = seconds, .work = facts.work})) {
    onset_ = tracker_.latest()->onset;
    is_unreported_ = true;
    was_told_first_ = false;
  }
  // Some steps reach the means late, as they may be spikes or the slowdown's end.
  if (!is_unreported_ || facts.index < onset_ + (kShortestInputSlowdown * 3 / 2)) return false;
  is_unreported_ = false;
  was_told_first_ = whole.latest() == nullptr || whole.latest()->end.has_value();
  return whole.latest() == nullptr || !begin_together(whole.latest()->onset, onset_);
}

void InputSlowdownDetector::add_to_means(const StepRow& row, const StepFacts& facts) {
  if (steps_ == kRestSteps && facts.work.measure == measure_) tracker_.add_to_means(row, facts);
}

void InputSlowdownDetector::add_to(Incidents& incidents, const PathList& paths) const {
  std::vector<Slowdown>& all = incidents.slowdowns;
  std::vector<Slowdown> own = tracker_.slowdowns();
  std::erase_if(own, [&](const Slowdown& input) {
    const auto is_same = [&](const Slowdown& whole) {
      return is_same_slowdown(whole, input, paths);
    };
    if (input.during.count < kShortestInputSlowdown || !InputRise(input, paths).is_a_slowdown())
      return true;
    const auto same = std::ranges::find_if(all, is_same);
    if (same == all.end()) return false;
    // A finding is known by its onset, so another guess at that would be told as a second creep.
    if (was_told_first_ && input.shift.onset == onset_ && same->shift.creeping)
      same->shift.onset = onset_;
    return true;
  });
  for (Slowdown& whole : all) {
    const auto overlaps = [&](const Slowdown& input) { return overlap(whole, input); };
    if (std::ranges::none_of(own, overlaps)) continue;
    const InputRise rise(whole, paths);
    if (rise.ratio_from(rise.input) < kLeastInputRatio) continue;
    incidents.slow_seconds -= whole.lost_seconds();
    narrow(whole, SlowdownScope::rest, rise);
    incidents.slow_seconds += whole.lost_seconds();
  }
  std::erase_if(all, [](const Slowdown& each) {
    return each.scope == SlowdownScope::rest && each.shift.ratio < kLeastInputRatio;
  });
  for (Slowdown& input : own) {
    narrow(input, SlowdownScope::input, InputRise(input, paths));
    incidents.slow_seconds += input.lost_seconds();
    all.push_back(std::move(input));
  }
}

}  // namespace stepwatch::detail
