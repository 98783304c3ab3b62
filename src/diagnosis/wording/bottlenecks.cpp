// Bottlenecks in words, each with the most that removing it could gain.
#include <algorithm>
#include <array>

#include "base/units.hpp"
#include "diagnosis/wording/wording.hpp"

namespace stepwatch::detail {
namespace {

struct BottleneckOpening {
  const FindingType* type;
  const char* words;
  bool is_of_the_loop = false;
};

// Those that are a plain share of the time.
constexpr std::array<BottleneckOpening, 9> kBottleneckOpenings{{
    {&kFindings.input, "Input limits the steps: waiting for it takes "},
    {&kFindings.gc, "Garbage collection takes "},
    {&kFindings.communication, "Waiting in collectives takes "},
    {&kFindings.wait_for_straggler, "Waiting in collectives takes "},
    {&kFindings.unattributed, "Time outside any section takes "},
    {&kFindings.evaluation, "Evaluation takes ", true},
    {&kFindings.checkpoints, "Checkpoints take ", true},
    {&kFindings.between_steps, "Work between steps takes ", true},
    {&kFindings.rollouts, "Rollouts take ", true},
}};

std::string evidence_of(const Bottleneck& one, double step_s) {
  const std::string share = whole_percent(one.share);
  const std::string other_share = whole_percent(one.other_share.value_or(0));
  const std::string of_a_step = " of a step of " + format_time(Seconds(step_s));
  if (one.type == &kFindings.padding)
    return "Padding is " + other_share + " of the positions that are computed";
  if (one.type == &kFindings.host)
    return "The host limits the steps: the device is outside timed work for " + other_share +
           " of their time";
  if (one.type == &kFindings.launch) {
    return "Launches seem to limit the steps: the device takes just as long as the host takes to "
           "launch its work, at an MFU of " +
           format_percent(1 - one.share);
  }
  if (one.type == &kFindings.gap) {
    return capitalised(place_name(one.place)) + ", which is in no section, takes " + share +
           of_a_step + (one.other_share ? ", and all such time " + other_share : "");
  }
  const auto* opening = std::ranges::find(kBottleneckOpenings, one.type, &BottleneckOpening::type);
  return opening->words + share + (opening->is_of_the_loop ? " of the loop's time" : of_a_step) +
         (one.place.empty() ? "" : ", most of it in " + place_name(one.place));
}

}  // namespace

std::vector<Finding> describe(const Bottlenecks& bottlenecks) {
  std::vector<Finding> found;
  for (const Bottleneck& one : bottlenecks.found) {
    const double gain = 1 / std::max(1 - one.share, 0.01);
    const std::string most =
        gain < 2 ? whole_percent(gain - 1) + " faster" : format_factor(gain) + " as fast";
    Finding& finding = found.emplace_back(blaming(
        one.blame, make_finding(*one.type,
                                evidence_of(one, bottlenecks.step_s) +
                                    ". Fixing that would make the job at most " + most + ".",
                                std::to_string(one.straggler))));
    const Stage stage = one.type == &kFindings.between_steps ? stage_of(one.place) : Stage::other;
    if (is_gap(one.place) || stage != Stage::other) finding.advice = advice_for(one.place, stage);
    finding.ratio = gain;
    finding.evidence = {{"share", one.share}, {"step_s", bottlenecks.step_s}};
    if (one.type == &kFindings.padding) finding.evidence["padding"] = one.other_share.value_or(0);
  }
  if (!found.empty() || !bottlenecks.is_conclusive) return found;
  found.push_back(
      make_finding(kFindings.all_clear, "All clear: nothing but its own work limits a step of " +
                                            format_time(Seconds(bottlenecks.step_s)) +
                                            ", and it has not slowed."));
  found.back().evidence = {{"step_s", bottlenecks.step_s}};
  return found;
}

}  // namespace stepwatch::detail
