// Turns the work of one or many processes into a snapshot's rates.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <stepwatch/snapshot.hpp>

#include "data/rates/meter.hpp"
#include "data/recorded_totals.hpp"

namespace stepwatch::detail {

struct RatedProcess {
  RatedProcess(const RecordedTotals& recorded, const PathList& paths,
               std::optional<ProcessBasis> own_basis);

  std::optional<ProcessBasis> basis;
  StepRange all;
  StepRange steady;  // of those; `rate_windows` may reach back before a reset
  RateWindows rate_windows;
  FlopsNote flops_note;
  std::map<Path, MeteredTotals> metered;
  double zero_s = 0;  // its clock's zero, on a clock that all processes share
};

std::optional<Bound> bound_of(std::optional<double> mfu, std::optional<double> mbu);

// Adds the wall time and capacity of `rates` to the steady ones among `steps`, if there are any.
void add_steady_wall(StepStats& steps, const Rates& rates);

// Sets the steps' wall time and capacity, the throughput, and the rates of metered sections.
// Processes that step side by side share their wall time; those that take turns do not.
void set_rates(Snapshot& snapshot, std::span<const RatedProcess> processes);

}  // namespace stepwatch::detail
