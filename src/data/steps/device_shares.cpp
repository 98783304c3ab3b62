#include "data/steps/device_shares.hpp"

#include <algorithm>

#include "data/steps/stage.hpp"

namespace stepwatch::detail {

Headline device_shares_of(const StepStats& steps) {
  const StepStats& steady = steps.steady_or_all();
  Headline headline;
  const Seconds finished =
      steady.mean().value_or(Seconds{}) * static_cast<double>(steady.count() - steady.pending);
  if (finished <= Seconds{} || !steady.host) return headline;
  headline.device_idle_share = steady.device_idle.value_or(Seconds{}) / finished;
  headline.device_launching_share = steady.device_launching.value_or(Seconds{}) / finished;
  return headline;
}

bool device_time_differs(const StepStats& steps) {
  return !steps.host || std::ranges::any_of(steps.split, [&](const auto& entry) {
    const StepShare& share = entry.second;
    return share.device && std::chrono::abs(*share.device - share.time) > steps.total() / 200;
  });
}

Seconds collectives_beside(const StepStats& steps) {
  Seconds beside{};
  for (const auto& [path, share] : steps.split) {
    if (steps.host && share.device && stage_of(path) == Stage::communication)
      beside += std::max(*share.device - share.time, Seconds{});
  }
  return beside;
}

}  // namespace stepwatch::detail
