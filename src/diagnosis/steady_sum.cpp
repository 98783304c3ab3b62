#include "diagnosis/steady_sum.hpp"

#include <algorithm>

#include "base/sums.hpp"

namespace stepwatch::detail {
namespace {

void keep_longest_shares(std::vector<Share>& longest, const std::vector<Share>& shares) {
  for (const Share& share : shares) {
    const auto own = std::ranges::lower_bound(longest, share.path, {}, &Share::path);
    if (own == longest.end() || own->path != share.path) {
      longest.insert(own, share);
    } else {
      own->ns = std::max(own->ns, share.ns);
    }
  }
}

void subtract_shares(std::vector<Share>& sums, const std::vector<Share>& shares) {
  for (Share& sum : sums) {
    const auto own = std::ranges::lower_bound(shares, sum.path, {}, &Share::path);
    if (own != shares.end() && own->path == sum.path) sum.ns = minus_or_zero(sum.ns, own->ns);
  }
}

}  // namespace

void SteadySum::add(const StepRow& row) {
  sum.merge(row);
  if (row.count != 1) return;
  longest.count = 1;
  longest.total_ns = std::max(longest.total_ns, row.total_ns);
  longest.unattributed_ns = std::max(longest.unattributed_ns, row.unattributed_ns);
  for (const auto shares : {&StepRow::split, &StepRow::device, &StepRow::gaps})
    keep_longest_shares(longest.*shares, row.*shares);
}

StepRow SteadySum::trimmed_sum() const {
  StepRow rest = sum;
  rest.count -= longest.count;
  rest.total_ns = minus_or_zero(rest.total_ns, longest.total_ns);
  rest.unattributed_ns = minus_or_zero(rest.unattributed_ns, longest.unattributed_ns);
  for (const auto shares : {&StepRow::split, &StepRow::device, &StepRow::gaps})
    subtract_shares(rest.*shares, longest.*shares);
  return rest;
}

}  // namespace stepwatch::detail
