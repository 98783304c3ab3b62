#include "run/headline.hpp"

#include <algorithm>
#include <map>

#include "base/sums.hpp"
#include "run/cross_rank_waits.hpp"

namespace stepwatch::detail {

Headline headline_of(const Run& run, std::span<const ProcessReader* const> readers) {
  // A rank's restarts follow each other, and so do processes without a rank.
  std::map<std::optional<int>, Headline> by_rank;
  StepRange steady;
  PeakMemoryUse memory;
  for (std::size_t place = 0; place < readers.size(); ++place) {
    const RecordedTotals& recorded = readers[place]->file().recorded;
    Headline& rank = by_rank[run.processes[place].rank];
    accumulate(rank.steps, recorded.steps.durations.count);
    accumulate(rank.steady_steps, recorded.rate_windows.run.steps);
    steady.merge(recorded.rate_windows.run);
    memory.merge(readers[place]->peak_memory());
  }
  for (const std::uint64_t wait_ns : waits_for_pauses_ns(readers))
    steady.wall_ns = minus_or_zero(steady.wall_ns, wait_ns);
  Headline headline;
  for (const auto& [rank, own] : by_rank) {
    headline.steps = std::max(headline.steps, own.steps);
    headline.steady_steps = std::max(headline.steady_steps, own.steady_steps);
  }
  if (steady.steps > 0)
    headline.steady_step = to_seconds(steady.wall_ns) / static_cast<double>(steady.steps);
  headline.peak_resident_bytes = memory.resident;
  headline.peak_gpu_bytes = memory.gpu;
  return headline;
}

}  // namespace stepwatch::detail
