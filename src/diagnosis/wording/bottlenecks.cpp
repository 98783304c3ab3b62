// Bottlenecks in words, each with the most that removing it could gain.
#include <algorithm>

#include "base/units.hpp"
#include "diagnosis/wording/wording.hpp"

namespace stepwatch::detail {
namespace {

std::string evidence_of(const Bottleneck& one, double step_s) {
  const std::string share = whole_percent(one.share);
  const std::string other_share = whole_percent(one.other_share.value_or(0));
  const std::string most = one.place.empty() ? "" : ", most of it in " + place_name(one.place);
  const std::string of_a_step = share + " of a step of " + format_time(Seconds(step_s));
  const std::string of_the_loop = share + " of the loop's time" + most;
  const auto is = [&](const FindingType& type) { return one.type == &type; };
  if (is(kFindings.input))
    return "Input limits the steps: waiting for it takes " + of_a_step + most;
  if (is(kFindings.gc)) return "Garbage collection takes " + of_a_step + most;
  if (is(kFindings.communication) || is(kFindings.wait_for_straggler))
    return "Waiting in collectives takes " + of_a_step + most;
  if (is(kFindings.evaluation)) return "Evaluation takes " + of_the_loop;
  if (is(kFindings.checkpoints)) return "Checkpoints take " + of_the_loop;
  if (is(kFindings.between_steps)) return "Work between steps takes " + of_the_loop;
  if (is(kFindings.rollouts)) return "Rollouts take " + of_the_loop;
  if (is(kFindings.padding))
    return "Padding is " + other_share + " of the positions that are computed";
  if (is(kFindings.host))
    return "The host limits the steps: the device is outside timed work for " + other_share +
           " of their time";
  if (is(kFindings.launch)) {
    return "Launches seem to limit the steps: the device takes just as long as the host takes to "
           "launch its work, at an MFU of " +
           format_percent(1 - one.share);
  }
  if (!is(kFindings.gap)) return "Time outside any section takes " + of_a_step;
  return capitalised(place_name(one.place)) + ", which is in no section, takes " + of_a_step +
         (one.other_share ? ", and all such time " + other_share : "");
}

}  // namespace

std::vector<Finding> describe(const Bottlenecks& bottlenecks) {
  std::vector<Finding> found;
  for (const Bottleneck& one : bottlenecks.found) {
    const double gain = 1 / std::max(1 - one.share, 0.01);
    const std::string most =
        gain < 2 ? whole_percent(gain - 1) + " faster" : format_factor(gain) + " as fast";
    const std::string message = evidence_of(one, bottlenecks.step_s) +
                                ". Fixing that would make the job at most " + most + ".";
    Finding& finding = found.emplace_back(
        blaming(one.blame, make_finding(*one.type, message, std::to_string(one.straggler))));
    const Stage stage = one.type == &kFindings.between_steps ? stage_of(one.place) : Stage::other;
    if (is_gap(one.place) || stage != Stage::other) finding.advice = advice_for(one.place, stage);
    finding.ratio = gain;
    finding.evidence = {{"share", one.share}, {"step_s", bottlenecks.step_s}};
    if (one.type == &kFindings.padding) finding.evidence["padding"] = one.other_share.value_or(0);
  }
  if (!found.empty() || !bottlenecks.is_conclusive) return found;
  const std::string message = "All clear: nothing but its own work limits a step of " +
                              format_time(Seconds(bottlenecks.step_s)) + ", and it has not slowed.";
  found.push_back(make_finding(kFindings.all_clear, message));
  found.back().evidence = {{"step_s", bottlenecks.step_s}};
  return found;
}

}  // namespace stepwatch::detail
