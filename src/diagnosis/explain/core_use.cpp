#include "diagnosis/explain/core_use.hpp"

#include <algorithm>

#include "base/sums.hpp"

namespace stepwatch::detail {
namespace {

constexpr double kWaitOnFullCores = 0.2;  // of the loop's time

}  // namespace

std::optional<double> in_steady_time(const DiagnosedProcess& process, Sensor sensor) {
  const StepRow& steady = process.steady();
  return process.detectors->sensors().over(sensor, steady.start_ns,
                                           steady.start_ns + steady.total_ns + steady.pause.ns);
}

double running_workers(const Detectors& detectors) {
  double all = 0;
  double running = 0;
  for (const StackSample& sample : detectors.stacks().samples) {
    if (!detectors.is_after_warmup(sample)) continue;
    all += sample.seconds();
    for (const ThreadStack& thread : sample.threads) {
      if (thread.role == ThreadRole::worker && thread.activity != Activity::blocked)
        running += sample.seconds();
    }
  }
  return ratio(running, all).value_or(0);
}

std::optional<CoreUse> core_use_of(const DiagnosedProcess& process, DiagnosedProcesses all) {
  const std::optional<AllowedCores>& cores = process.facts.cores;
  if (!cores || !in_steady_time(process, Sensor::cpu)) return std::nullopt;
  CoreUse use{.allowed = cores->usable()};
  if (in_steady_time(process, Sensor::cpu_wait) >= kWaitOnFullCores) use.used = use.allowed;
  for (const DiagnosedProcess& other : all) {
    if (&other != &process && (other.replaced || other.facts.cores != cores)) continue;
    use.used += in_steady_time(other, Sensor::cpu).value_or(0) + running_workers(*other.detectors);
  }
  use.used = std::min(use.used, use.allowed);
  return use;
}

}  // namespace stepwatch::detail
