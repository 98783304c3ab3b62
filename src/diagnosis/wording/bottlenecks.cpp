// Bottlenecks in words, each with the most that removing it could gain.
#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "base/units.hpp"
#include "diagnosis/wording/wording.hpp"

namespace stepwatch::detail {
namespace {

std::string where(const Path& place) {
  if (is_gap(place)) return printable(place.back());
  return place.empty() ? "outside any section" : "in " + place_name(place);
}

// Automatic recording's section round a wait says nothing by its own name.
std::string a_synchronizing_call(Path place) {
  if (place.empty() || place.back() != "sync") return "synchronizing call " + where(place);
  place.pop_back();
  return "synchronizing call" + (place.empty() ? ", such as .item()," : " " + where(place));
}

// Absent for what needs no timeline to be found.
std::optional<std::string> evidence_from_timeline(const Bottleneck& one, const std::string& step) {
  const auto is = [&](const FindingType& type) { return one.type == &type; };
  const std::string of_a_step = whole_percent(one.share) + step;
  const std::string idle = "idle for " + whole_percent(one.other_share.value_or(0)) + step;
  const std::string may_wait = "makes a synchronizing call, or takes longer than the queued work";
  const std::string most = ", most of it " + where(one.place);
  if (is(kFindings.copies))
    return "Host-to-device copies are a bottleneck: the device waits for them for " + of_a_step +
           most;
  if (is(kFindings.sync))
    return "A " + a_synchronizing_call(one.place) +
           " drains the device's queue, and the device is then " + idle;
  if (is(kFindings.possible_sync)) {
    return "The device's queue runs empty " + where(one.place) + ", and the device is then " +
           idle + ". That code " + may_wait;
  }
  if (is(kFindings.host_work)) {
    return "The host (CPU) is a bottleneck: its code " + where(one.place) +
           " leaves the device idle for " + of_a_step +
           (one.wait ? ". The queue runs empty there, so that code " + may_wait : "");
  }
  if (is(kFindings.scattered_host_work))
    return "The host (CPU) is a bottleneck: the device has no work for " + of_a_step +
           ", the largest part of it " + where(one.place);
  if (one.is_from_kernels) {
    return "Kernel launches are a bottleneck: a kernel profile shows the device " + idle +
           ", and it waits for launches for " + whole_percent(one.share) +
           (one.place.empty() ? "" : most);
  }
  if (is(kFindings.launches)) {
    return "Kernel launches are a bottleneck: the device finishes each piece of work as soon as "
           "the host has launched it, for " +
           of_a_step + most +
           (one.other_share ? ". NVML shows the GPU busy for " + whole_percent(*one.other_share) +
                                  " of the time"
                            : ". Timing events cannot tell how idle the device is meanwhile, and a "
                              "synchronizing call at that section's end would look the same");
  }
  if (is(kFindings.unseen_idle))
    return "Kernel launches are a bottleneck: NVML shows the GPU idle for " + of_a_step +
           ", inside sections that end with work queued";
  if (is(kFindings.wait_in_pass)) {
    return "The host waits for the device " + where(one.place) +
           ". Timing events cannot tell how soon the device then has work again, so it may be idle "
           "for up to " +
           of_a_step;
  }
  if (!is(kFindings.launches_or_wait)) return std::nullopt;
  return "The device has no work queued after " + of_a_step + most +
         ". Either the device waits for kernel launches there or the host waits for the device, "
         "and timing events cannot tell which";
}

std::string describe_bubble(const Pipeline& pipeline, const std::string& of_a_step) {
  return "The pipeline's bubble takes " + of_a_step + ": with " +
         counted(pipeline.stages, "stage") +
         (pipeline.stages > pipeline.ranks ? " on " + counted(pipeline.ranks, "rank") : "") +
         " and " + format_count(pipeline.micro_batches) +
         (pipeline.micro_batches == 1 ? " micro-batch" : " micro-batches") +
         ", each rank waits while the pipeline fills and drains";
}

// What goes into the blank of its advice.
std::string blank_of(const Bottleneck& one) {
  if (!one.pipeline) return "";
  constexpr std::uint64_t kMore = 4;
  return " (" + format_count(kMore * one.pipeline->micro_batches) +
         " would leave a quarter of the bubble)";
}

std::string wait_in_collectives(const Bottleneck& one, const std::string& amount) {
  if (one.other_share)
    return "Apart from the pipeline's bubble, waiting for other ranks takes " + amount;
  if (one.is_beside_straggler) return "Even the last rank waits for others, for " + amount;
  return "Waiting in collectives takes " + amount +
         (one.type == &kFindings.uneven_ranks
              ? ". That is mostly for whichever rank happens to be the last, and no rank stands out"
              : "");
}

// The finding's own words already name these sections.
bool says_nothing_new(const Path& place) {
  return place.empty() || place == Path{"data"} || place == Path{"eval"} ||
         place == Path{"checkpoint"} || place == Path{"gc"};
}

std::string evidence_of(const Bottleneck& one, double step_s) {
  if (auto own = evidence_from_timeline(one, of_the_step_time(Seconds(step_s)))) return *own;
  const std::string share = whole_percent(one.share);
  const std::string other_share = whole_percent(one.other_share.value_or(0));
  const std::string most =
      says_nothing_new(one.place) ? "" : ", most of it in " + place_name(one.place);
  const std::string of_a_step = share + of_the_step_time(Seconds(step_s));
  const std::string of_the_loop = share + " of the loop's time" + most;
  const auto is = [&](const FindingType& type) { return one.type == &type; };
  if (is(kFindings.input)) {
    return "Data loading is a bottleneck: waiting for input takes " + of_a_step + most +
           (one.wait ? ". The device cannot work meanwhile, because a " +
                           a_synchronizing_call(*one.wait) + " has drained its queue"
                     : "");
  }
  if (is(kFindings.gil)) return "The loop's thread waits for the GIL for " + of_a_step;
  if (is(kFindings.pass_code))
    return "Your own Python code and hooks in " + place_name(one.place) + " take " + of_a_step;
  if (is(kFindings.gc)) return "Garbage collection takes " + of_a_step + most;
  if (one.pipeline) return describe_bubble(*one.pipeline, of_a_step);
  if (std::string_view(one.type->cause) == kFindings.communication.cause)
    return wait_in_collectives(one, of_a_step + most);
  if (is(kFindings.evaluation)) return "Evaluation takes " + of_the_loop;
  if (is(kFindings.checkpoints)) return "Checkpoints take " + of_the_loop;
  if (is(kFindings.between_steps)) return "Work between steps takes " + of_the_loop;
  if (is(kFindings.rollouts)) return "Rollouts take " + of_the_loop;
  if (is(kFindings.model)) {
    return "The model `" + printable(one.place.back()) + "` takes " + share +
           " of the loop's time, and the other models " + other_share;
  }
  if (is(kFindings.sampling)) return "Sampling tokens and streaming them out takes " + of_a_step;
  if (is(kFindings.padding))
    return "Padding is " + other_share + " of the tokens that the model computes";
  if (is(kFindings.host))
    return "The host (CPU) is a bottleneck: the device runs none of the timed sections for " +
           other_share + " of the step time";
  if (is(kFindings.launch)) {
    return "Kernel launches seem to be a bottleneck: the device takes just as long as the host "
           "takes to launch its work, at a model FLOPs utilization (MFU) of " +
           format_percent(1 - one.share);
  }
  if (!is(kFindings.gap)) return "Time outside any section takes " + of_a_step;
  return capitalised(place_name(one.place)) + ", which is in no section, takes " + of_a_step +
         (one.other_share ? ", and all time outside sections takes " + other_share : "");
}

// As automatic recording names input that no loader makes.
bool is_made_in_the_loop(const Path& input) {
  return input == Path{"data", "tokenize"} || input == Path{"data", "preprocess"};
}

// Absent where the catalogue's advice says more than the code does.
std::optional<Stage> stage_that_code_can_fix(const Bottleneck& one) {
  if (one.type == &kFindings.input) return Stage::input;
  if (one.type == &kFindings.gc) return Stage::gc;
  const std::array vague{&kFindings.unattributed, &kFindings.gap, &kFindings.between_steps,
                         &kFindings.host_work, &kFindings.scattered_host_work};
  if (std::ranges::find(vague, one.type) == vague.end()) return std::nullopt;
  return is_gap(one.place) ? Stage::other : stage_of(one.place);
}

void advise_on_place(Finding& finding, const Bottleneck& one) {
  const Stage stage = one.type == &kFindings.between_steps ? stage_of(one.place) : Stage::other;
  if (one.type == &kFindings.host_work || one.type == &kFindings.scattered_host_work) {
    finding.advice = advice_of(kFindings.host_work, usual_contents(one.place));
  } else if ((is_gap(one.place) && one.type != &kFindings.sync) || stage != Stage::other) {
    finding.advice = advice_for(one.place, stage);
  }
}

// Handing the GIL over costs more than the wait for it, so that wait is no upper bound.
bool has_known_gain(const Bottleneck& one) {
  return one.is_from_kernels ||
         (one.type->severity != Severity::info && one.type != &kFindings.launches &&
          one.type != &kFindings.unseen_idle && one.type != &kFindings.gil);
}

}  // namespace

std::vector<Finding> describe(const Bottlenecks& bottlenecks) {
  std::vector<Finding> found;
  for (const Bottleneck& one : bottlenecks.found) {
    const double step_s = one.step_without_one_off_s.value_or(bottlenecks.step_s);
    const double gain = 1 / std::max(1 - one.share_of_loop(), 0.01);
    const bool has_gain = has_known_gain(one);
    const std::string message = evidence_of(one, step_s) + ".";
    Finding& finding =
        found.emplace_back(blaming(one.blame, make_finding(*one.type, message, blank_of(one))));
    advise_on_place(finding, one);
    if (has_gain) finding.ratio = gain;
    finding.evidence = {{"share", one.share}, {"step_s", step_s}};
    if (one.share_of_loop() != one.share) finding.evidence["share_of_loop"] = one.share_of_loop();
    if (one.type == &kFindings.padding) finding.evidence["padding"] = one.other_share.value_or(0);
    if (one.pipeline) {
      finding.evidence["stages"] = static_cast<double>(one.pipeline->stages);
      finding.evidence["micro_batches"] = static_cast<double>(one.pipeline->micro_batches);
    }
    if (one.is_from_kernels) finding.evidence["device_idle"] = one.other_share.value_or(0);
    name_code(finding, one.blame.code);
    if (one.share_in_evaluation > 0) {
      finding.message += " Evaluation waits for input too, for " +
                         whole_percent(one.share_in_evaluation) + " of the loop's time.";
    }
    if (has_gain) finding.message += " " + describe_gain(gain, one.blame.code);
    if (const auto stage_to_fix = stage_that_code_can_fix(one))
      advise_on_code(finding, one.blame.code, *stage_to_fix);
    if (one.type == &kFindings.input && is_made_in_the_loop(one.place))
      finding.advice = kFindings.inline_input.advice;
  }
  return found;
}

}  // namespace stepwatch::detail
