// Which figures two runs define differently.
#include <algorithm>

#include "base/text.hpp"
#include "compare/comparison_findings.hpp"
#include "data/finding_catalogue.hpp"
#include "format/definitions.hpp"

namespace stepwatch::detail {
namespace {

std::set<std::string> definitions_of(const Run& run) {
  std::set<std::string> names;
  for (const Process& process : run.processes) {
    if (process.step_count > 0)
      names.insert(process.definitions.begin(), process.definitions.end());
  }
  return names;
}

bool bears_on(const Definition& definition, const Run& run) {
  if (definition.name == kDeviceTimeline.name) return run.snapshot.steps.host.has_value();
  const Work& work = run.snapshot.steps.work;
  if (definition.figure == "tokens") return work.tokens.has_value();
  if (definition.figure == "samples") return work.samples.has_value();
  if (definition.figure == "flops") return work.flops.has_value();
  return definition.only_with.front().empty() ||
         std::ranges::any_of(run.snapshot.sections, [&](const auto& section) {
           return std::ranges::find_first_of(section.first, definition.only_with) !=
                  section.first.end();
         });
}

// The host's times are true of a run on a CPU.
bool needs_no_timeline(const Run& other, const Run& run) {
  return other.snapshot.streams.empty() && !other.processes.empty() &&
         other.processes.front().device != run.processes.front().device;
}

// Notes what only `run` defines anew, and gives the sentence that says so.
std::string redefined_in(const char* side, const Run& run, const Run& other,
                         std::set<std::string>& figures) {
  const std::set<std::string> shared = definitions_of(other);
  std::string clauses;
  for (const std::string& name : definitions_of(run)) {
    if (shared.contains(name)) continue;
    const auto* known = std::ranges::find(kDefinitions, name, &Definition::name);
    const bool is_known = known != kDefinitions.end();
    if (name == kDeviceTimeline.name && needs_no_timeline(other, run)) continue;
    if (is_known && !bears_on(*known, run) && !bears_on(*known, other)) continue;
    figures.emplace(is_known ? known->figure : "step");  // an unknown one may change anything
    clauses += clauses.empty() ? "" : "; ";
    clauses += is_known
                   ? std::string(known->meaning)
                   : "a figure has a definition from a later release, `" + printable(name) + "`";
  }
  if (run.is_trace() && !other.is_trace()) {
    figures.emplace("step");
    clauses += clauses.empty() ? "" : "; ";
    clauses += "steps are timed with torch.profiler on, which slows them";
  }
  return clauses.empty() ? "" : std::string(" In the ") + side + " alone, " + clauses + ".";
}

}  // namespace

Comparability comparability_of(const Run& baseline, const Run& candidate) {
  Comparability found;
  std::string differences = redefined_in("baseline", baseline, candidate, found.incomparable);
  differences += redefined_in("candidate", candidate, baseline, found.incomparable);
  if (differences.empty()) return found;
  found.finding = make_finding(kFindings.definitions_differ,
                               "The runs use different definitions." + differences +
                                   " The verdict and the gate leave these figures out.");
  return found;
}

}  // namespace stepwatch::detail
