// What limits the steady steps.
#include <algorithm>
#include <functional>

#include "base/sums.hpp"
#include "diagnosis/explain/code_causes.hpp"
#include "diagnosis/explain/core_use.hpp"
#include "diagnosis/explain/device_limits.hpp"
#include "diagnosis/explain/loop_time.hpp"

namespace stepwatch::detail {
namespace {

// The shares of the time from which each is told.
constexpr double kStageLimit = 0.10;
constexpr double kPauseLimit = 0.05;
constexpr double kCommunicationLimit = 0.15;
constexpr double kUnattributedLimit = 0.15;
constexpr double kGapLimit = 0.25;
constexpr double kAllGapsLimit = 0.40;
constexpr double kTinyGapLimit = 0.50;  // for less than kLeastGapS
constexpr double kOutsideLimit = 0.20;
constexpr double kPaddingLimit = 0.20;
constexpr double kSamplingLimit = 0.40;
constexpr double kHostLimit = 0.30;
constexpr double kLaunchBoundMfu = 0.10;

constexpr double kLeastGapS = 1e-3;
constexpr double kLeastSamplingS = 3e-3;  // beside a tiny model, any sampling is large
constexpr double kTimeOfHooksS = 50e-6;   // automatic recording's own, between a step's sections
// Steady steps, to tell a bottleneck from a one-off.
constexpr std::uint64_t kFewestForBottleneck = 3;

TimeByPlace gaps_of(const MeanStep& step) {
  TimeByPlace gaps;
  for (const auto& [key, part] : step.parts) {
    if (is_gap(key)) gaps.places[key] = part.seconds;
  }
  return gaps;
}

// Absent unless every process's steps are on a timeline.
std::optional<DeviceEvidence> device_evidence(DiagnosedProcesses processes, double steps,
                                              const Snapshot& snapshot) {
  DeviceEvidence evidence;
  evidence.gpu_busy = 0;
  std::optional<double> kernels_s = 0;
  double step_s = 0;
  for (const DiagnosedProcess& process : processes) {
    const StepRow& steady = process.steady();
    if (steady.count == 0) continue;
    const auto use = DeviceUse::of(steady, *process.paths);
    if (!use) return std::nullopt;
    const double weight = static_cast<double>(steady.count) / steps;
    evidence.use.add(*use, weight);
    const StepRow trimmed = process.detectors->steady().trimmed_sum();
    evidence.trimmed.add(DeviceUse::of(trimmed, *process.paths).value_or(*use), weight);
    const std::optional<double> busy = in_steady_time(process, Sensor::gpu_busy);
    evidence.gpu_busy = busy && evidence.gpu_busy
                            ? std::optional(*evidence.gpu_busy + (weight * *busy))
                            : std::nullopt;
    const std::optional<double> busy_s = profiled_busy_seconds(process);
    kernels_s = busy_s && kernels_s ? std::optional(*kernels_s + (weight * *busy_s)) : std::nullopt;
    step_s += to_seconds(steady.total_ns).count() / steps;
  }
  evidence.has_kernels = kernels_s && step_s > 0;
  if (evidence.has_kernels) evidence.gpu_busy = ratio(kernels_s, step_s);
  evidence.highest_share_of_peak =
      std::max(snapshot.throughput.run.mfu(), snapshot.throughput.run.mbu());
  return evidence;
}

class BottleneckFinder {
 public:
  // `trimmed` is `step` without one-offs.
  BottleneckFinder(const MeanStep& step, const MeanStep& trimmed, const Snapshot& snapshot,
                   DiagnosedProcesses processes, bool is_on_timeline)
      : is_on_timeline_(is_on_timeline),
        step_(step),
        trimmed_(trimmed),
        snapshot_(snapshot),
        loop_(step, snapshot, processes),
        seconds_(step.own_seconds()) {
    for (const DiagnosedProcess& process : processes) {
      waited_for_.checkpoints += process.waited_for.checkpoints;
      waited_for_.evaluation += process.waited_for.evaluation;
      waited_ += process.waited_seconds();
      waited_for_pauses_ += process.waited_for_pauses;
      waited_between_steps_ += process.waited_between_steps;
      if (process.facts.pipeline) pipeline_ = process.facts.pipeline;
    }
    for (const auto& [label, stream] : snapshot.streams) {
      if (is_on_timeline || label.starts_with("cpu ") || stream.wall <= Seconds{}) continue;
      const double timed = stream.steady_wall > Seconds{} ? stream.steady_timed / stream.steady_wall
                                                          : stream.timed / stream.wall;
      if (timed > 0) untimed_ = std::min(untimed_.value_or(1), std::max(1 - timed, 0.0));
    }
  }

  [[nodiscard]] const LoopTime& loop() const { return loop_; }

  std::vector<Bottleneck> find(const Stragglers& stragglers) {
    if (!is_on_timeline_) add_stage(kFindings.input, Stage::input, kStageLimit);
    add_stage(kFindings.gc, Stage::gc, kPauseLimit);
    add_communication(stragglers);
    add_loop_parts();
    add_padding();
    add_sampling();
    if (!is_on_timeline_) add_unattributed();
    add_host();
    return found_;
  }

 private:
  // A host's time costs nothing while its device has work. A timeline has left that time out.
  [[nodiscard]] double on_host(double seconds) const {
    return std::min(seconds / seconds_, untimed_.value_or(1));
  }

  // What one step alone lifts over a limit is a spike, and no bottleneck.
  [[nodiscard]] bool lasts(double trimmed_seconds, double limit) const {
    return trimmed_seconds >= limit * trimmed_.own_seconds();
  }

  // Where one step has most of the time, the share is that of the others.
  [[nodiscard]] double lasting_share(double seconds, double trimmed_seconds) const {
    const double share = on_host(seconds);
    if (seconds <= 2 * trimmed_seconds) return share;
    return std::min(share, ratio(trimmed_seconds, trimmed_.own_seconds()).value_or(0));
  }

  [[nodiscard]] double in_a_step(double seconds) const {
    return seconds / static_cast<double>(std::max<std::uint64_t>(snapshot_.steps.count(), 1));
  }

  Bottleneck& add(const FindingType& type, double share, const Path& place = {},
                  std::optional<double> other_share = std::nullopt) {
    explained_ += share;
    Bottleneck& added = add_bottleneck(found_, type, share, place);
    added.other_share = other_share;
    return added;
  }

  void add_stage(const FindingType& type, Stage stage, double limit) {
    const double share = lasting_share(step_.seconds_in(stage), trimmed_.seconds_in(stage));
    const MeanStep::Part* part = step_.largest(stage);
    if (share < limit || part == nullptr || !lasts(trimmed_.seconds_in(stage), limit)) return;
    Bottleneck& added = add(type, share, part->section);
    if (step_.seconds_in(stage) > 2 * trimmed_.seconds_in(stage))
      added.step_without_one_off_s = trimmed_.own_seconds();
  }

  void add_communication(const Stragglers& stragglers) {
    const double for_eval_and_checkpoints = in_a_step(waited_ - waited_for_pauses_);
    const double waiting = step_.seconds_in(Stage::communication) - for_eval_and_checkpoints;
    const double share = std::min(waiting / seconds_, 1.0);
    const MeanStep::Part* part = step_.largest(Stage::communication);
    if (share < kCommunicationLimit || part == nullptr ||
        !lasts(trimmed_.seconds_in(Stage::communication), kCommunicationLimit))
      return;
    const double uneven = std::min(stragglers.uneven_wait_s / seconds_, share);
    // The wait for a straggler is in its own finding.
    const double for_straggler = stragglers.found.empty() ? 0 : uneven;
    const double bubble = add_bubble(share - for_straggler, part->section);
    const double rest = share - for_straggler - bubble;
    explained_ += for_straggler;
    if (rest < std::max(kCommunicationLimit, for_straggler)) return;
    add(kind_of_wait(stragglers, uneven > rest / 2), rest, part->section,
        bubble > 0 ? std::optional(bubble) : std::nullopt)
        .is_beside_straggler = for_straggler > 0;
  }

  [[nodiscard]] const FindingType& kind_of_wait(const Stragglers& stragglers,
                                                bool is_mostly_uneven) const {
    if (pipeline_) return kFindings.pipeline_waits;
    if (stragglers.is_pipeline) return kFindings.wait_in_pipeline;
    if (!stragglers.found.empty()) return kFindings.wait_of_all_ranks;
    return is_mostly_uneven ? kFindings.uneven_ranks : kFindings.communication;
  }

  // Gives the part of the wait that even stages on a perfect network would have too, if it is told.
  double add_bubble(double waiting, const Path& place) {
    if (!pipeline_) return 0;
    double computing = 0;
    for (const auto& [key, part] : step_.parts) {
      if (key.size() == 1 && names_computation(key) && !names_optimizer(key.front()))
        computing += part.seconds;
    }
    const double share = std::min(pipeline_->bubble() * computing / seconds_, waiting);
    if (share < std::min(kStageLimit, waiting / 2)) return 0;
    add(kFindings.pipeline_bubble, share, place).pipeline = pipeline_;
    return share;
  }

  void add_unattributed() {
    const TimeByPlace gaps = gaps_of(step_);
    TimeByPlace trimmed = gaps_of(trimmed_);  // it lacks the gaps of a rank with one step
    const double trimmed_rest = trimmed_.unattributed() - trimmed.seconds();
    if (const double share = lasting_share(step_.unattributed() - gaps.seconds(), trimmed_rest);
        share >= kUnattributedLimit && lasts(trimmed_rest, kUnattributedLimit) &&
        (!snapshot_.is_automatic || trimmed_rest >= kTimeOfHooksS)) {
      add(kFindings.unattributed, share);
    }
    if (gaps.places.empty()) return;

    // Every loop has a loss and some logging, and beside a tiny model even Python's own time shows.
    const auto is_large = [&](double seconds, double trimmed_seconds, double usual_limit) {
      const double limit = trimmed_seconds >= kLeastGapS ? usual_limit : kTinyGapLimit;
      return on_host(seconds) >= limit && lasts(trimmed_seconds, limit);
    };
    const bool are_large_together = is_large(gaps.seconds(), trimmed.seconds(), kAllGapsLimit);
    const Path largest = trimmed.largest();
    for (const auto& [place, seconds] : gaps.places) {
      const bool is_large_alone = is_large(seconds, trimmed.places[place], kGapLimit);
      if (!is_large_alone && (place != largest || !are_large_together)) continue;
      add(kFindings.gap, lasting_share(seconds, trimmed.places[place]), place,
          is_large_alone ? std::nullopt : std::optional(on_host(gaps.seconds())));
    }
  }

  // `waited` is by all ranks for one that does it for them.
  void add_loop_part(const FindingType& type, const TimeByPlace& part, double waited,
                     double limit) {
    const double whole = loop_.seconds() + in_a_step(waited_for_pauses_ + waited_between_steps_);
    const double share = (part.seconds() + in_a_step(waited)) / whole;
    if (part.places.empty() || share < limit) return;
    const Path place = part.largest();
    Bottleneck& found = add(type, std::min(share, 1.0), place);
    // A name that only repeats the cause says nothing.
    if (part.places.size() == 1 && place.size() == 1 && &type != &kFindings.between_steps)
      found.place = {};
  }

  void add_loop_parts() {
    const double explained = explained_;
    add_loop_part(kFindings.evaluation, loop_.evaluation, waited_for_.evaluation, kOutsideLimit);
    add_loop_part(kFindings.checkpoints, loop_.checkpoints, waited_for_.checkpoints, kPauseLimit);
    add_loop_part(kFindings.between_steps, loop_.between_steps,
                  waited_ + waited_between_steps_ - waited_for_.total(), kOutsideLimit);
    explained_ = explained;  // none of those is a part of the step
    add_loop_part(kFindings.rollouts, loop_.rollouts, 0, kOutsideLimit);
  }

  void add_padding() {
    const Work& work = snapshot_.steps.work;
    const double padding = 1 - ratio(work.tokens, work.padded_tokens).value_or(1);
    if (padding < kPaddingLimit) return;
    // An optimizer's time does not depend on the batch.
    double fixed = step_.seconds_in(Stage::input) + step_.seconds_in(Stage::communication);
    for (const auto& [key, part] : step_.parts)
      fixed += key.size() == 1 && names_optimizer(key.front()) ? part.seconds : 0;
    const double share = padding * std::max(1 - (fixed / seconds_), 0.0);
    if (share < kStageLimit) return;
    add(kFindings.padding, share, {}, padding);
    explained_ -= share;
  }

  // What `generate` does beside the model's passes.
  void add_sampling() {
    const Path place{"sample"};
    const auto part = trimmed_.parts.find(place);
    if (!snapshot_.is_automatic || part == trimmed_.parts.end()) return;
    const double seconds = part->second.seconds;
    if (seconds >= kLeastSamplingS && lasts(seconds, kSamplingLimit))
      add(kFindings.sampling, seconds / trimmed_.own_seconds(), place);
  }

  // A device that keeps up with its host takes just as long as the launches do.
  [[nodiscard]] bool device_waits_for_launches() const {
    double host = 0;
    double device = 0;
    for (const auto& [key, part] : step_.device) {
      const auto own = step_.parts.find(key);
      if (key.size() != 1 || part.stage != Stage::other || own == step_.parts.end()) continue;
      if (std::abs(part.seconds - own->second.seconds) > 0.05 * seconds_) return false;
      host += own->second.seconds;
      device += part.seconds;
    }
    return host > seconds_ / 2 && device < 1.05 * host;
  }

  void add_host() {
    if (!untimed_) return;
    const double mfu = snapshot_.throughput.run.mfu().value_or(1);
    if (const double share = *untimed_ - explained_; share >= kHostLimit) {
      add(kFindings.host, share, {}, untimed_);
    } else if (mfu < kLaunchBoundMfu && device_waits_for_launches()) {
      add(kFindings.launch, 1 - mfu);
    }
  }

  const bool is_on_timeline_;
  const MeanStep& step_;
  const MeanStep& trimmed_;
  const Snapshot& snapshot_;
  const LoopTime loop_;
  const double seconds_;
  std::optional<double> untimed_;  // the busiest stream's share of time outside timed work
  std::optional<Pipeline> pipeline_;
  // By all ranks.
  EvalAndCheckpointTime waited_for_;
  double waited_ = 0;
  double waited_for_pauses_ = 0;     // which is no longer in `step_`
  double waited_between_steps_ = 0;  // nor is this in `loop_`
  double explained_ = 0;
  std::vector<Bottleneck> found_;
};

}  // namespace

Bottlenecks find_bottlenecks(DiagnosedProcesses processes, const Snapshot& snapshot,
                             const Stragglers& stragglers) {
  double steps = 0;
  std::uint64_t longest = 0;
  for (const DiagnosedProcess& process : processes) {
    steps += static_cast<double>(process.steady().count);
    longest = std::max(longest, process.steady().count);
  }
  if (longest < kFewestForBottleneck) return {};
  MeanStep step;
  MeanStep trimmed;
  for (const DiagnosedProcess& process : processes) {
    if (process.steady().count == 0) continue;
    const auto count = static_cast<double>(process.steady().count);
    MeanStep own(process.steady(), *process.paths);
    // A wait that was long enough to be a stall is not in these steps.
    own.shorten_wait((process.waited_for_pauses - process.incidents.stalled_seconds) / count);
    step.add(own, count / steps);
    MeanStep own_trimmed(process.detectors->steady().trimmed_sum(), *process.paths);
    own_trimmed.shorten_wait(own_trimmed.seconds_in(Stage::communication) -
                             own.seconds_in(Stage::communication));
    trimmed.add(own_trimmed, count / steps);
  }
  std::optional<DeviceEvidence> device = device_evidence(processes, steps, snapshot);
  // With no sections, nothing can be said either way.
  if (step.parts.size() <= 1 || step.own_seconds() <= 0) return {};
  BottleneckFinder finder(step, trimmed, snapshot, processes, device.has_value());
  const double between_steps_s = finder.loop().between_steps.seconds();
  Bottlenecks all{.found = finder.find(stragglers),
                  .step_s = step.own_seconds(),
                  .is_conclusive = longest >= kFewestForAllClear,
                  .has_ranks = count_ranks(processes) > 1 && processes.back().rank.has_value(),
                  .straggler_check = stragglers.check};
  if (device) {
    device->step = std::move(step);
    device->trimmed_step = std::move(trimmed);
    add_device_limits(*device, all);
  }
  const auto trains = [](const DiagnosedProcess& process) { return process.detectors->trains(); };
  if (std::ranges::none_of(processes, trains)) add_model_bottleneck(snapshot, between_steps_s, all);
  for (Bottleneck& one : all.found) one.blame.code = code_of(one, processes);
  add_code_bottlenecks(processes, all);
  std::ranges::stable_sort(all.found, std::greater(), &Bottleneck::share);
  return all;
}

}  // namespace stepwatch::detail
