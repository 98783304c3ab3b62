#include "diagnosis/steady_sum.hpp"

#include <algorithm>

#include "base/lists.hpp"
#include "base/sums.hpp"

namespace stepwatch::detail {

namespace {

// Calls `combine` with each time of `into` and the same time of `from`.
template <class Combine>
void combine_times(StepRow& into, const StepRow& from, Combine combine) {
  const auto combine_shares = [&](Shares& own, const Shares& other) {
    std::size_t alike = 0;  // usually all
    const std::size_t most = std::min(own.size(), other.size());
    for (; alike < most && own[alike].path == other[alike].path; ++alike)
      combine(own[alike].ns, other[alike].ns);
    if (alike == other.size()) return;
    merge_sorted(own, std::span(other).subspan(alike), &Share::path,
                 [&](Share& one, const Share& two) { combine(one.ns, two.ns); });
  };
  combine(into.total_ns, from.total_ns);
  combine(into.unattributed_ns, from.unattributed_ns);
  for (const auto shares : {&StepRow::split, &StepRow::device, &StepRow::gaps})
    combine_shares(into.*shares, from.*shares);
  if (!from.timeline) return;
  TimeSplit& idle = (into.timeline ? *into.timeline : into.timeline.emplace()).idle;
  combine(idle.ns, from.timeline->idle.ns);
  combine_shares(idle.split, from.timeline->idle.split);
}

}  // namespace

void SteadySum::add(const StepRow& row) {
  sum.merge(row);
  if (row.count != 1) return;
  longest.count = 1;
  combine_times(longest, row,
                [](std::uint64_t& most, std::uint64_t own) { most = std::max(most, own); });
}

StepRow SteadySum::trimmed_sum() const {
  StepRow rest = sum;
  rest.count -= longest.count;
  combine_times(rest, longest,
                [](std::uint64_t& all, std::uint64_t most) { all = minus_or_zero(all, most); });
  return rest;
}

}  // namespace stepwatch::detail
