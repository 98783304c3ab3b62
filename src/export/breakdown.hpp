// A snapshot's sections as trees, one for each kind of time that must not be added to the others.
#pragma once

#include <cstdint>
#include <optional>
#include <stepwatch/snapshot.hpp>
#include <string>
#include <vector>

namespace stepwatch::detail {

struct BreakdownRow {
  std::string name;
  bool derived = false;  // worked out, as "unattributed" is, and not a section
  // Absent for a section that is still open and only has finished children.
  std::optional<Seconds> total;
  // The time that its share is of: under "step", that in the steady steps. Without a total, that of
  // its children.
  Seconds weight{};
  std::optional<double> share;  // of the root
  std::optional<Seconds> self;
  std::optional<std::uint64_t> calls;
  std::optional<Seconds> device;
  std::optional<Seconds> host;            // where the other times are of a device's timeline
  const Distribution* samples = nullptr;  // for percentiles, where they describe this row
  std::vector<BreakdownRow> children;     // the largest share first
};

// The roots are "step", "outside steps", "other threads" and "other processes"; or, with no steps,
// "all sections". Empty ones are left out. The rows point into `snapshot`.
STEPWATCH_API std::vector<BreakdownRow> break_down(const Snapshot& snapshot);

// Which steps and which clock the columns under "step" are of. Empty when they are all of the same.
STEPWATCH_API std::string breakdown_note(const Snapshot& snapshot);

}  // namespace stepwatch::detail
