#include "diagnosis/steady_sum.hpp"

#include <algorithm>

#include "base/lists.hpp"
#include "base/sums.hpp"

namespace stepwatch::detail {

void SteadySum::add(const StepRow& row) {
  sum.merge(row);
  if (row.count != 1) return;
  longest.count = 1;
  longest.total_ns = std::max(longest.total_ns, row.total_ns);
  longest.unattributed_ns = std::max(longest.unattributed_ns, row.unattributed_ns);
  for (const auto shares : {&StepRow::split, &StepRow::device, &StepRow::gaps}) {
    merge_sorted(longest.*shares, row.*shares, &Share::path,
                 [](Share& most, const Share& own) { most.ns = std::max(most.ns, own.ns); });
  }
}

StepRow SteadySum::trimmed_sum() const {
  StepRow rest = sum;
  rest.count -= longest.count;
  rest.total_ns = minus_or_zero(rest.total_ns, longest.total_ns);
  rest.unattributed_ns = minus_or_zero(rest.unattributed_ns, longest.unattributed_ns);
  for (const auto shares : {&StepRow::split, &StepRow::device, &StepRow::gaps}) {
    merge_sorted(rest.*shares, longest.*shares, &Share::path,
                 [](Share& all, const Share& most) { all.ns = minus_or_zero(all.ns, most.ns); });
  }
  return rest;
}

}  // namespace stepwatch::detail
