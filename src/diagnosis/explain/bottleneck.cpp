// What limits the steady steps, and the most that removing it could gain.
#include <algorithm>
#include <functional>

#include "base/sums.hpp"
#include "base/units.hpp"
#include "diagnosis/diagnosed_process.hpp"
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
constexpr double kHostLimit = 0.30;
constexpr double kLaunchBoundMfu = 0.10;

constexpr double kLeastGapS = 1e-3;
constexpr std::string_view kBetweenSteps = "between_steps";

TimeByPlace gaps_of(const MeanStep& step) {
  TimeByPlace gaps;
  for (const auto& [key, part] : step.host) {
    if (is_gap(key)) gaps.places[key] = part.seconds;
  }
  return gaps;
}

class Limits {
 public:
  // `trimmed` is `step` without one-offs.
  Limits(const MeanStep& step, const MeanStep& trimmed, const Snapshot& snapshot,
         DiagnosedProcesses processes)
      : step_(step),
        trimmed_(trimmed),
        snapshot_(snapshot),
        loop_(step, snapshot, processes),
        seconds_(step.own_seconds()) {
    for (const DiagnosedProcess& process : processes) {
      waited_for_.checkpoints += process.waited_for.checkpoints;
      waited_for_.evaluation += process.waited_for.evaluation;
      waited_ += process.waited_seconds();
      waited_for_pauses_ += process.waited_for_pauses;
    }
    for (const auto& [label, stream] : snapshot.streams) {
      if (label.starts_with("cpu ") || stream.wall <= Seconds{}) continue;
      untimed_ = std::min(untimed_.value_or(1), stream.outside() / stream.wall);
    }
  }

  std::vector<Finding> find(std::span<const Finding> stragglers) {
    add_stage(Stage::input, "input", kStageLimit, "Input limits the steps: waiting for it takes ");
    add_stage(Stage::gc, "gc", kPauseLimit, "Garbage collection takes ");
    add_communication(stragglers);
    add_loop_parts();
    add_padding();
    add_unattributed();
    add_host();
    std::ranges::stable_sort(found_, std::greater(), &Finding::ratio);
    return found_;
  }

 private:
  // A host's time costs nothing while its device has work.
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

  Finding& add(std::string_view cause, double share, const std::string& what,
               const std::string& advice) {
    explained_ += share;
    const double gain = 1 / std::max(1 - share, 0.01);
    const std::string most =
        gain < 2 ? whole_percent(gain - 1) + " faster" : format_factor(gain) + " as fast";
    return found_.emplace_back(
        Finding{.kind = "bottleneck",
                .severity = Severity::warning,
                .message = what + " Fixing that would make the job at most " + most + ". " + advice,
                .ratio = gain,
                .cause = std::string(cause),
                .evidence = {{"share", share}, {"step_s", seconds_}}});
  }

  [[nodiscard]] std::string of_a_step(double share, const MeanStep::Part& part) const {
    return whole_percent(share) + " of a step of " + format_time(Seconds(seconds_)) +
           ", most of it in " + place_name(part.section) + ".";
  }

  void add_stage(Stage stage, const char* cause, double limit, const char* opening) {
    const double share = lasting_share(step_.seconds_in(stage), trimmed_.seconds_in(stage));
    const MeanStep::Part* part = step_.largest(stage);
    if (share < limit || part == nullptr || !lasts(trimmed_.seconds_in(stage), limit)) return;
    add(cause, share, opening + of_a_step(share, *part),
        advice_for(Change{.section = {}, .stage = stage}))
        .section = part->section;
  }

  void add_communication(std::span<const Finding> stragglers) {
    const double for_eval_and_checkpoints = in_a_step(waited_ - waited_for_pauses_);
    const double waiting = step_.seconds_in(Stage::communication) - for_eval_and_checkpoints;
    const double share = std::min(waiting / seconds_, 1.0);
    const MeanStep::Part* part = step_.largest(Stage::communication);
    if (share < kCommunicationLimit || part == nullptr ||
        !lasts(trimmed_.seconds_in(Stage::communication), kCommunicationLimit))
      return;
    const std::string advice =
        stragglers.empty() ? advice_for(Change{.section = {}, .stage = Stage::communication})
                           : "Start with the straggler, rank " +
                                 std::to_string(stragglers.front().rank.value_or(0)) + ".";
    add("communication", share, "Waiting in collectives takes " + of_a_step(share, *part), advice)
        .section = part->section;
  }

  void add_unattributed() {
    const TimeByPlace gaps = gaps_of(step_);
    const TimeByPlace trimmed = gaps_of(trimmed_);
    const double trimmed_rest = trimmed_.host.at({}).seconds - trimmed.seconds();
    if (const double share =
            lasting_share(step_.host.at({}).seconds - gaps.seconds(), trimmed_rest);
        share >= kUnattributedLimit && lasts(trimmed_rest, kUnattributedLimit)) {
      add("unattributed", share,
          "Time outside any section takes " + whole_percent(share) + " of a step.",
          advice_for(Change()));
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
      const bool is_large_alone = is_large(seconds, trimmed.places.at(place), kGapLimit);
      if (!is_large_alone && (place != largest || !are_large_together)) continue;
      const double share = lasting_share(seconds, trimmed.places.at(place));
      const std::string with_others =
          is_large_alone ? "" : ", and all such time " + whole_percent(on_host(gaps.seconds()));
      add("unattributed", share,
          capitalised(place_name(place)) + ", which is in no section, takes " +
              whole_percent(share) + " of a step of " + format_time(Seconds(seconds_)) +
              with_others + ".",
          advice_for(Change{.section = place}));
    }
  }

  // `waited` is by all ranks for one that does it for them.
  void add_loop_part(std::string_view cause, const TimeByPlace& part, double waited, double limit,
                     const std::string& process, const std::string& advice) {
    const double share =
        (part.seconds() + in_a_step(waited)) / (loop_.seconds() + in_a_step(waited_for_pauses_));
    if (part.places.empty() || share < limit) return;
    const Path place = part.largest();
    // A name that only repeats the cause says nothing.
    const bool adds_to_it =
        !place.empty() && (part.places.size() > 1 || place.size() > 1 || cause == kBetweenSteps);
    add(cause, std::min(share, 1.0),
        process + whole_percent(std::min(share, 1.0)) + " of the loop's time" +
            (adds_to_it ? ", most of it in " + place_name(place) : "") + ".",
        advice)
        .section = if_section(place);
  }

  void add_loop_parts() {
    const double explained = explained_;
    add_loop_part("evaluation", loop_.evaluation, waited_for_.evaluation, kOutsideLimit,
                  "Evaluation takes ", advice_for(Change{.section = {}, .stage = Stage::eval}));
    add_loop_part("checkpoints", loop_.checkpoints, waited_for_.checkpoints, kPauseLimit,
                  "Checkpoints take ",
                  advice_for(Change{.section = {}, .stage = Stage::checkpoint}));
    const Path place = loop_.between_steps.largest();
    const Change between{.section = place, .stage = stage_of(place)};
    add_loop_part(
        kBetweenSteps, loop_.between_steps, waited_ - waited_for_.total(), kOutsideLimit,
        "Work between steps takes ",
        is_gap(place) || between.stage != Stage::other
            ? advice_for(between)
            : "Put sections round what runs there, and do it less often or in the background.");
    explained_ = explained;  // none of those is a part of the step
    add_loop_part(
        "rollouts", loop_.rollouts, 0, kOutsideLimit, "Rollouts take ",
        "Run more environments or prompts in a batch, or collect rollouts while the model trains.");
  }

  void add_padding() {
    const Work& work = snapshot_.steps.work;
    const double padding = 1 - ratio(work.tokens, work.padded_tokens).value_or(1);
    if (padding < kPaddingLimit) return;
    // An optimizer's time does not depend on the batch.
    const auto optimizer = step_.host.find({"optimizer"});
    const double fixed = step_.seconds_in(Stage::input) + step_.seconds_in(Stage::communication) +
                         (optimizer == step_.host.end() ? 0 : optimizer->second.seconds);
    const double share = padding * std::max(1 - (fixed / seconds_), 0.0);
    if (share < kStageLimit) return;
    add("padding", share,
        "Padding is " + whole_percent(padding) + " of the positions that are computed.",
        "Pack sequences, or batch those of like length.")
        .evidence["padding"] = padding;
    explained_ -= share;
  }

  // A device that keeps up with its host takes just as long as the launches do.
  [[nodiscard]] bool device_waits_for_launches() const {
    double host = 0;
    double device = 0;
    for (const auto& [key, part] : step_.device) {
      const auto own = step_.host.find(key);
      if (key.size() != 1 || part.stage != Stage::other || own == step_.host.end()) continue;
      if (std::abs(part.seconds - own->second.seconds) > 0.05 * seconds_) return false;
      host += own->second.seconds;
      device += part.seconds;
    }
    return host > seconds_ / 2 && device < 1.05 * host;
  }

  void add_host() {
    if (!untimed_) return;
    const char* advice =
        "Use larger batches, torch.compile or CUDA graphs, and keep .item() out of the step.";
    const double mfu = snapshot_.throughput.run.mfu().value_or(1);
    if (const double share = *untimed_ - explained_; share >= kHostLimit) {
      add("host", share,
          "The host limits the steps: the device is outside timed work for " +
              whole_percent(*untimed_) + " of their time.",
          advice);
    } else if (mfu < kLaunchBoundMfu && device_waits_for_launches()) {
      add("launch", 1 - mfu,
          "Launches seem to limit the steps: the device takes just as long as the host "
          "takes to launch its work, at an MFU of " +
              format_percent(mfu) + ".",
          advice);
    }
  }

  const MeanStep& step_;
  const MeanStep& trimmed_;
  const Snapshot& snapshot_;
  const LoopTime loop_;
  const double seconds_;
  std::optional<double> untimed_;  // the busiest stream's share of time outside timed work
  // By all ranks.
  EvalAndCheckpointTime waited_for_;
  double waited_ = 0;
  double waited_for_pauses_ = 0;  // which is no longer in `step_`
  double explained_ = 0;
  std::vector<Finding> found_;
};

}  // namespace

std::vector<Finding> bottleneck_findings(DiagnosedProcesses processes, const Snapshot& snapshot,
                                         std::span<const Finding> stragglers) {
  double steps = 0;
  std::uint64_t longest = 0;
  for (const DiagnosedProcess& process : processes) {
    steps += static_cast<double>(process.monitor->settled().sum().count);
    longest = std::max(longest, process.monitor->settled().sum().count);
  }
  if (longest < SettledSteps::kFewest) return {};
  MeanStep step;
  MeanStep trimmed;
  for (const DiagnosedProcess& process : processes) {
    const SettledSteps& settled = process.monitor->settled();
    if (settled.sum().count == 0) continue;
    const auto count = static_cast<double>(settled.sum().count);
    MeanStep own(settled.sum(), *process.paths);
    // A wait that was long enough to be a stall is not in these steps.
    own.shorten_wait((process.waited_for_pauses - process.incidents.stalled_seconds) / count);
    step.add(own, count / steps);
    MeanStep own_trimmed(settled.trimmed_sum(), *process.paths);
    own_trimmed.shorten_wait(own_trimmed.seconds_in(Stage::communication) -
                             own.seconds_in(Stage::communication));
    trimmed.add(own_trimmed, count / steps);
  }
  // With no sections, nothing can be said either way.
  if (step.host.size() <= 1 || step.own_seconds() <= 0) return {};
  std::vector<Finding> found = Limits(step, trimmed, snapshot, processes).find(stragglers);
  if (!found.empty()) return found;
  return {{.kind = "all_clear",
           .severity = Severity::info,
           .message = "All clear: nothing but its own work limits a step of " +
                      format_time(Seconds(step.own_seconds())) + ", and it has not slowed.",
           .evidence = {{"step_s", step.own_seconds()}}}};
}

}  // namespace stepwatch::detail
