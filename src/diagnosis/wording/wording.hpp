// Explanations in words. A message holds the evidence, and the catalogue gives the advice.
#pragma once

#include <string>
#include <vector>

#include "diagnosis/explain/explanations.hpp"
#include "diagnosis/explain/losses.hpp"

namespace stepwatch::detail {

Finding describe(const ExplainedSlowdown& slowdown);
Finding describe(const ExplainedSpikes& spikes);
Finding describe(const ExplainedStall& stall);
Finding describe(const ExplainedStraggler& explained);
Finding describe(const ExplainedGrowth& explained);
// One for each, in their order.
std::vector<Finding> describe(const Bottlenecks& bottlenecks);
// What was checked, and what the time goes to.
Finding all_clear(const Bottlenecks& bottlenecks, DiagnosedProcesses processes,
                  const Snapshot& snapshot);
// It takes the place of an all clear, if there would be one, and says the same of the steps.
Finding describe(const Losses& losses, const std::optional<Finding>& all_clear);
// "Steps are 18% slower since step 4,210.", with its figures.
Finding describe(const LevelShift& shift, std::uint64_t first_step);

// Every finding of the diagnosis is given its culprit here.
Finding blaming(const Blame& blame, Finding finding);

// What removing the time of a bottleneck would gain, as a sentence or two.
std::string describe_gain(double gain, const BlamedCode& code);
// Adds sentences on the code, and its frames.
void name_code(Finding& finding, const BlamedCode& code);
// Replaces the advice, where the code or the loader's workers show better. The time is in `stage`.
void advise_on_code(Finding& finding, const BlamedCode& code, Stage stage);
// Adds sentences on the operators, and their advice. With `keeps_advice`, the finding's own stays
// where the operators only do the same work more slowly.
void name_operators(Finding& finding, const BlamedOperators& blamed, bool keeps_advice);
// Adds their frames, and gives the sentences.
std::string name_stuck_threads(Finding& finding, std::span<const StuckThreads> groups,
                               const std::string& whose, bool is_over);

// " on rank 3", or nothing.
inline std::string on_process(const DiagnosedProcess& process) {
  return process.name.empty() ? "" : " on " + process.name;
}
// "18% faster", or "2.5 times as fast".
std::string format_gain(double factor);
// " of the step time (70.3 ms)", to follow a share.
std::string of_the_step_time(Seconds step);
// With its full stop.
inline std::string_view first_sentence(std::string_view text) {
  return text.substr(0, std::min(text.find(". "), text.size() - 1) + 1);
}
inline constexpr const char* kTraceNote = " A trace was saved for the HTML report.";
inline const char* trace_note(const DiagnosedProcess& process, std::uint64_t first,
                              std::uint64_t last) {
  return process.detectors->has_trace(first, last) ? kTraceNote : "";
}
// "`forward > attention`", "unattributed time", or "the time after optimizer".
// A sentence on what runs in that gap, or nothing.
std::string usual_contents(const Path& place);
std::string place_name(const Path& section);
// "`backward` on rank 3 accounts for 94% of it (50 ms to 67 ms)", with `whose` as " on rank 3".
std::string describe(const Attribution& cause, const std::string& whose,
                     std::string_view of_after = "");
// "the GPU's clock fell from 1,980 to 1,410 MHz (thermal)", joined by commas.
std::string describe(const std::vector<SensorMove>& moves);
// One thing to try about the time in a section or a gap.
std::string advice_for(const Path& place, Stage stage);

}  // namespace stepwatch::detail
