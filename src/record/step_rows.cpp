#include "record/step_rows.hpp"

#include <algorithm>
#include <utility>

#include "record/merge.hpp"

namespace stepwatch::detail {

void merge(Work& into, const Work& from) {
  for (const WorkField& field : kWorkFields) {
    if (const auto amount = from.*field.member) {
      into.*field.member = (into.*field.member).value_or(0) + *amount;
    }
  }
}

void StepRow::merge(const StepRow& later) {
  if (later.count == 0) return;
  if (count == 0) {
    *this = later;
    return;
  }
  merge_sorted(
      split, later.split, [](const Share& share) { return share.path; },
      [](Share& into, const Share& from) {
        accumulate(into.ns, from.ns);
        accumulate(into.calls, from.calls);
      });
  accumulate(count, later.count);
  accumulate(total_ns, later.total_ns);
  accumulate(unattributed_ns, later.unattributed_ns);
  accumulate(overlap_ns, later.overlap_ns);
  start_ns = std::min(start_ns, later.start_ns);
  if (later.slowest_ns > slowest_ns) {
    slowest_ns = later.slowest_ns;
    slowest_index = later.slowest_index;
  }
  detail::merge(work, later.work);
}

void StepTotals::merge(const StepTotals& later) {
  durations.merge(later.durations);
  sum.merge(later.sum);
  accumulate(wall_ns, later.wall_ns);
  end_ns = std::max(end_ns, later.end_ns);
}

void RowBuffer::add(StepRow row) {
  append(std::move(row));
  while (bytes_ > max_bytes_ && rows_.size() > 1) {
    accumulate(steps_to_a_row_, steps_to_a_row_);
    bytes_ = 0;
    for (StepRow& finer : std::exchange(rows_, {})) append(std::move(finer));
  }
}

void RowBuffer::append(StepRow row) {
  if (!rows_.empty() && row.count <= minus_or_zero(steps_to_a_row_, rows_.back().count)) {
    bytes_ -= rows_.back().bytes();
    rows_.back().merge(row);
  } else {
    rows_.push_back(std::move(row));
  }
  bytes_ += rows_.back().bytes();
}

std::vector<StepRow> RowBuffer::take() {
  bytes_ = 0;
  steps_to_a_row_ = 1;
  return std::exchange(rows_, {});
}

void add_split(std::map<Path, StepShare>& into, const StepRow& row, const PathList& paths) {
  for (const Share& share : row.split) {
    StepShare& named = into[names_of(paths, share.path)];
    named.time += to_seconds(share.ns);
    named.calls += share.calls;
  }
}

}  // namespace stepwatch::detail
