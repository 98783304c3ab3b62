#include "export/stacks/exported_stacks.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "run/ranks.hpp"

namespace stepwatch::detail {
namespace {

std::string why_nothing_to_export(const Run& run, const StackExportOptions& options) {
  const std::string start = "run " + printable(run.id) + " has no samples of stacks" +
                            (options.ranks.empty() ? ". " : " from those ranks. ");
  if (!run.why_no_stacks.empty()) return start + printable(run.why_no_stacks);
  return start +
         "They are taken of a Python program that is started with `stepwatch run`, or that calls "
         "stepwatch.sample_stacks()";
}

}  // namespace

void for_each_sampled_process(
    const Run& run, const StackExportOptions& options,
    const std::function<void(const Process& process, const ProcessStacks& read)>& visit) {
  require_ranks(run, options.ranks);
  std::vector<const Process*> chosen;
  for (const Process& process : run.processes) {
    if (options.ranks.empty() || std::ranges::count(options.ranks, process.rank) > 0)
      chosen.push_back(&process);
  }
  const auto stepping = static_cast<std::size_t>(
      std::ranges::count_if(chosen, [](const Process* each) { return each->step_count > 0; }));
  bool has_any = false;
  for (const Process* process : chosen) {
    const ProcessStacks read(*process,
                             stack_bytes_for_each(stepping > 0 ? stepping : chosen.size()));
    if (read.stacks.samples.empty()) continue;
    has_any = true;
    visit(*process, read);
  }
  if (!has_any) throw Error(why_nothing_to_export(run, options));
}

std::string_view activity_label(Activity activity) {
  constexpr std::array kLabels{"running with the GIL", "running without the GIL",
                               "waiting for the GIL", "blocked"};
  return kLabels.at(static_cast<std::size_t>(activity));
}

}  // namespace stepwatch::detail
