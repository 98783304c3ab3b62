// What a run says about its own completeness.
#include <algorithm>
#include <stepwatch/run.hpp>

#include "base/lists.hpp"
#include "base/text.hpp"
#include "data/finding_catalogue.hpp"
#include "run/ranks.hpp"

namespace stepwatch {

std::vector<Finding> findings(const Run& run) {
  using namespace detail;
  std::vector<Finding> found = to_vector(run.damage, [](const Damage& damage) {
    return make_finding(kFindings.damaged_file, printable(damage.file + ": " + damage.description) +
                                                    ". The figures come from the undamaged parts.");
  });
  std::vector<const Process*> unended;
  for (std::size_t place = 0; place < run.processes.size(); ++place) {
    if (!run.processes[place].ended && !was_restarted(run, place))
      unended.push_back(&run.processes[place]);
  }
  if (!unended.empty()) {
    const std::string who = run.processes.size() == 1 ? "The process" : name_processes(unended);
    found.push_back(make_finding(kFindings.incomplete,
                                 who + " did not end, so the job is still running or was killed. "
                                       "The figures stop at the last write to the run file."));
    if (unended.size() == 1) blame_rank(found.back(), unended.front()->rank);
  }
  const auto profiling = std::ranges::find_if(run.processes, &Process::profiles_operators);
  if (profiling != run.processes.end() && !run.operators) {
    const std::string& why = profiling->why_no_profile;
    found.push_back(make_finding(
        kFindings.no_profile,
        "No operators were profiled: " +
            (why.empty() ? "profiling needs about 10 steps after the warm-up" : printable(why)) +
            "."));
  }
  for (const auto& more : {rank_findings(run), findings(run.snapshot), run.diagnoses})
    append(found, more);
  if (!run.missing_ranks.empty() || !run.damage.empty())
    std::erase_if(found, [](const Finding& each) { return is_kind_of(kFindings.all_clear, each); });
  return found;
}

}  // namespace stepwatch
