// Mergeable sums of what was recorded. A window, a flush and a whole run file are each one ledger.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <stepwatch/detail/tally.hpp>
#include <stepwatch/snapshot.hpp>
#include <string>
#include <vector>

#include "record/device_totals.hpp"
#include "record/limits.hpp"
#include "record/observations.hpp"
#include "record/pace.hpp"
#include "record/paths.hpp"
#include "record/profile_book.hpp"
#include "record/step_rows.hpp"

namespace stepwatch::detail {

// Whose time a sample is. Nobody knows whether a thread will step until it does or ends, so until
// then it has a lane of its own, which a `Settlement` later pours into one of these two.
using Lane = std::uint64_t;
inline constexpr Lane kSteppingLane = 0;
inline constexpr Lane kOtherLane = 1;
inline constexpr Lane kFirstThreadLane = 2;

struct Settlement {
  Lane from = kFirstThreadLane;
  Lane into = kOtherLane;
};

struct SectionKey {
  Lane lane = kOtherLane;
  PathId path = kRootPath;

  auto operator<=>(const SectionKey&) const = default;
};

struct Ledger {
  std::map<SectionKey, Tally> sections;
  std::map<std::string, CounterValue> counters;
  std::map<std::string, double> gauges;
  StepTotals steps;
  Pace pace;
  std::map<PathId, MeteredTotals> metered;
  DeviceTotals device;
  Dropped dropped;
  ProfileNotes profile;
  std::uint64_t own_cost_ns = 0;     // estimated
  std::uint64_t step_excess_ns = 0;  // by which `add`s were longer than their steps

  [[nodiscard]] bool empty() const;
  void merge(const Ledger& later, const std::vector<Settlement>& settlements);
};

// What changed over some time.
struct Delta {
  Ledger ledger;
  std::vector<Settlement> settlements;
  RowBuffer rows{kStepBufferBytes};
  Observations observed;

  void merge(Delta later);
};

struct OpenSpans {
  PathId path = kRootPath;
  std::uint64_t thread = 0;
  std::uint64_t count = 0;
  std::uint64_t mean_age_ns = 0;
};

// Without their wall time and capacity.
void add_to_steps(StepStats& steps, const Ledger& ledger, const PathList& paths);

// Adds a process's ledger, which covers `elapsed`, to a snapshot; `set_rates` does the rest. A
// `helper` is a process that does not step, in a run where another does.
void add_to_snapshot(Snapshot& snapshot, const Ledger& ledger, const PathList& paths,
                     Seconds elapsed, bool helper);

}  // namespace stepwatch::detail
