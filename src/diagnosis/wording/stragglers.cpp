// Stragglers in words, each with what evening it out would gain.
#include <algorithm>

#include "base/lists.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "diagnosis/wording/wording.hpp"

namespace stepwatch::detail {
namespace {

double gain_from(double saved_s, const Straggler& one) {
  return 1 / std::max(1 - (saved_s / one.seconds), 0.01);
}

std::string how_much_faster(double saved_s, const Straggler& one) {
  return (one.is_beside ? "at most " : "about ") + format_gain(gain_from(saved_s, one));
}

std::string how_long_they_wait(const Straggler& one) {
  return " in " + whole_percent(one.share_of_steps) + " of steps, by " +
         format_time(Seconds(one.lost_s / one.steps)) + " each time; that is " +
         whole_percent(one.lost_s / one.seconds) + " of the job's time.";
}

// "the last of 4 pipeline stages" or "the host node7"; empty where they are neither.
std::string what_they_are(const RankGroup& group) {
  constexpr std::size_t kMostNamedHosts = 3;
  if (group.stages.empty()) {
    if (group.hosts.empty()) return "";
    if (group.hosts.size() > kMostNamedHosts)
      return "all the ranks of " + counted(group.hosts.size(), "host");
    return (group.hosts.size() == 1 ? "all the ranks of the host "
                                    : "all the ranks of the hosts ") +
           printable(listed(group.hosts));
  }
  const auto name = [&](std::size_t stage) {
    if (stage == 0) return std::string("the first");
    return stage + 1 == group.stage_count ? "the last" : "number " + format_count(stage + 1);
  };
  return listed(to_vector(group.stages, name)) + " of " +
         counted(group.stage_count, "pipeline stage");
}

std::string how_they_differ(const ExplainedStraggler& explained) {
  const Straggler& one = explained.straggler;
  const bool is_one = one.ranks.size() == 1;
  const std::string what = what_they_are(explained.group);
  const std::string they = is_one ? " It " : " They ";
  const std::string are = is_one ? "is " : "are ";
  const std::string text = what.empty() ? "" : they + are + what + ".";
  if (one.has_more_work()) {
    return text + they + (is_one ? "has" : "have") +
           " more work: " + format_factor(one.work_ratio.value_or(1)) + " that of the others.";
  }
  if (!is_one || !what.empty()) {
    return text + they + are + "busy for " + format_factor(one.time_ratio) +
           " as long as the others.";
  }
  if (explained.waits_for_core)
    return " It waits for a CPU core more than the others do, so something else runs on its cores.";
  return one.work_ratio
             ? " It is slower at the same work."
             : " No tokens or samples were recorded, so it may have more work or may be slower.";
}

std::string lasting_in_words(const ExplainedStraggler& explained) {
  const Straggler& one = explained.straggler;
  return (one.since ? "Since step " + format_count(*one.since) + ", the" : "The") +
         " other ranks wait for " + name_ranks(one.ranks) + how_long_they_wait(one) +
         how_they_differ(explained);
}

std::string varying_in_words(const ExplainedStraggler& explained) {
  const Straggler& one = explained.straggler;
  const std::string text =
      "The ranks wait for whichever of them is the last" + how_long_they_wait(one) +
      " No one rank is at fault, since the last one changes from step to step.";
  if (explained.type == &kFindings.uneven_work) {
    return text + " The last rank has more work: " + format_factor(one.work_ratio.value_or(1)) +
           " its usual amount.";
  }
  return text + " A rank's time varies by " + whole_percent(explained.variation) +
         (one.work_ratio ? ", and the recorded work does not account for that." : ".");
}

std::string gain_in_words(const ExplainedStraggler& explained) {
  const Straggler& one = explained.straggler;
  std::string text =
      " Balancing the ranks would make the steps " + how_much_faster(explained.saved_s, one);
  if (explained.type == &kFindings.slow_group && explained.saved_s < one.saved_if_as_fast_s) {
    text += " if work has to move to the other ranks, and " +
            how_much_faster(one.saved_if_as_fast_s, one) + " if not";
  }
  text += '.';
  if (one.next_slowest) {
    text += " That includes balancing the other ranks, of which rank " +
            std::to_string(*one.next_slowest) + " takes longest.";
  }
  if (const std::optional<Straggler>& heavier = explained.heavier) {
    const std::string what = what_they_are(explained.group);
    text += " Of that gain, " + whole_percent(heavier->saved_if_spread_s / explained.saved_s) +
            " is from " + name_ranks(heavier->ranks) + (what.empty() ? "," : ", " + what + ",") +
            " which are busy for " + format_factor(heavier->time_ratio) + " as long as the others.";
  }
  return text;
}

// The others hardly have this section, so a slow device does not explain it.
bool is_extra_task(const SectionRise& blamed) {
  constexpr double kLeastRatio = 5;
  return !blamed.section.empty() && !names_computation(blamed.section) &&
         blamed.after > kLeastRatio * blamed.before;
}

std::map<std::string, double> figures_of(const ExplainedStraggler& explained) {
  const Straggler& one = explained.straggler;
  std::map<std::string, double> figures{{"steps", one.steps},
                                        {"share_of_steps", one.share_of_steps},
                                        {"wait_s", one.lost_s / one.steps},
                                        {"lost_s", one.lost_s},
                                        {"saved_s", explained.saved_s},
                                        {"gain", gain_from(explained.saved_s, one)}};
  if (one.work_ratio) figures["work_ratio"] = *one.work_ratio;
  if (one.ranks.empty()) figures["variation"] = explained.variation;
  return figures;
}

}  // namespace

Finding describe(const ExplainedStraggler& explained) {
  const Straggler& one = explained.straggler;
  const Attribution& cause = explained.cause;
  const SectionRise blamed = cause.singled_out ? cause.changes.front() : SectionRise();
  std::string message =
      one.ranks.empty() ? varying_in_words(explained) : lasting_in_words(explained);
  if (!one.since) message += " " + describe(cause, "") + ".";
  Finding finding =
      blaming(explained.blame, make_finding(*explained.type, message, place_name(blamed.section)));
  finding.onset_step = one.onset;
  finding.ratio = one.time_ratio;
  finding.evidence = figures_of(explained);
  name_code(finding, explained.blame.code);

  const std::string of_its_kind = finding.advice;
  const bool is_of_work = one.has_more_work() || one.ranks.empty();
  const bool has_own_cure = !is_of_work && blamed.stage != Stage::other;
  if (has_own_cure) finding.advice = advice_for(blamed.section, blamed.stage);
  if (!has_own_cure && !is_of_work && is_extra_task(blamed))
    finding.advice = advice_of(kFindings.extra_task, place_name(blamed.section));
  advise_on_code(finding, explained.blame.code, blamed.stage);
  if (explained.blame.operators) name_operators(finding, *explained.blame.operators, false);
  // The code and the operators then only show where the time is, and not why.
  const bool is_of_many = one.ranks.size() != 1 || explained.type == &kFindings.heavy_stage;
  if (!has_own_cure && (is_of_many || (is_of_work && finding.operators.empty())))
    finding.advice = of_its_kind;
  if (explained.heavier) finding.advice += " " + advice_of(kFindings.also_heavier_ranks);
  finding.message += gain_in_words(explained);
  return finding;
}

}  // namespace stepwatch::detail
