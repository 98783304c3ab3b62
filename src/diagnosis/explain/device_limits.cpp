#include "diagnosis/explain/device_limits.hpp"

#include <algorithm>

namespace stepwatch::detail {
namespace {

// Shares of a step.
constexpr double kIdleLimit = 0.10;
constexpr double kLaunchingLimit = 0.20;
// Of the time in which the device is given work. Less may be a wait inside one phase.
constexpr double kMostlyLaunching = 0.5;
// So much of the peak is not reached by a device that mostly waits.
constexpr double kBusyShareOfPeak = 0.5;

Bottleneck& add(Bottlenecks& into, const FindingType& type, double share, const Path& place) {
  return into.found.emplace_back(Bottleneck{
      .blame = {if_section(place), std::nullopt}, .type = &type, .share = share, .place = place});
}

// Without the wait, the host would work while the device does, for as long as it now waits.
void add_sync_and_host(const DeviceEvidence& evidence, Bottlenecks& bottlenecks) {
  const DeviceUse& use = evidence.use;
  const TimeByPlace waits = use.possible_waits();
  const bool has_waited = use.waits.seconds() > waits.seconds() / 2;
  const double saved = std::min(use.idle.own_seconds(), waits.seconds()) / evidence.step_s;

  TimeByPlace idle = use.idle_elsewhere();
  // Where one step has most of the time, the share is that of the others.
  if (const TimeByPlace trimmed = evidence.trimmed.idle_elsewhere();
      idle.seconds() > 2 * trimmed.seconds())
    idle = trimmed;
  const double idle_share = idle.seconds() / evidence.step_s;

  const auto input = std::ranges::find(bottlenecks.found, &kFindings.input, &Bottleneck::type);
  const bool has_input = input != bottlenecks.found.end();
  if (has_input && has_waited && saved >= input->share / 2) input->wait = waits.largest();
  const bool has_sync = saved >= kIdleLimit && (!has_input || idle_share >= kIdleLimit / 2) &&
                        evidence.trimmed.idle.own_seconds() >= kIdleLimit / 2 * evidence.step_s;
  if (has_sync) {
    Bottleneck& sync = add(bottlenecks, has_waited ? kFindings.sync : kFindings.possible_sync,
                           saved, waits.largest());
    sync.other_share = use.idle.own_seconds() / evidence.step_s;
  }
  if (idle_share - (has_sync ? saved : 0) >= kIdleLimit)
    add(bottlenecks, kFindings.host_work, idle_share, idle.largest());
}

void add_launches(const DeviceEvidence& evidence, Bottlenecks& bottlenecks) {
  const DeviceUse& use = evidence.use;
  const double launching = use.launching.seconds_in(Stage::other) +
                           use.launching.seconds_in(Stage::prefill) + use.launching.unattributed();
  const double share = launching / evidence.step_s;
  if (share < kLaunchingLimit || evidence.highest_share_of_peak >= kBusyShareOfPeak) return;
  const bool is_most = launching >= kMostlyLaunching * (evidence.step_s - use.idle.own_seconds());
  const bool is_certain = evidence.gpu_busy || (is_most && use.is_launching());
  const MeanStep::Part* phase = use.launching.largest(Stage::other);
  const bool has_phase = phase != nullptr && phase->seconds > use.launching.unattributed();
  add(bottlenecks, is_certain ? kFindings.launches : kFindings.launches_or_wait, share,
      has_phase ? phase->section : Path())
      .other_share = evidence.gpu_busy;
}

}  // namespace

void add_device_limits(const DeviceEvidence& evidence, Bottlenecks& bottlenecks) {
  const DeviceUse& use = evidence.use;
  const double doubted =
      (use.idle_elsewhere().seconds() + use.launching.own_seconds()) / evidence.step_s;
  const double supplied =
      1 - ((use.idle.own_seconds() + use.launching.own_seconds()) / evidence.step_s);
  // Events do not see work that no section is round, nor a wait inside a section. NVML does.
  const bool is_busy_after_all = evidence.gpu_busy > supplied + (doubted * 2 / 3);
  bottlenecks.device_busy = std::clamp(
      is_busy_after_all ? std::min(evidence.gpu_busy.value_or(0), supplied + doubted) : supplied,
      0.0, 1.0);
  if (is_busy_after_all) return;
  add_sync_and_host(evidence, bottlenecks);
  add_launches(evidence, bottlenecks);
}

}  // namespace stepwatch::detail
