// OPEN: what a process was doing at a flush. It ends each flush.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "data/peak_memory_use.hpp"
#include "data/recorded_totals.hpp"

namespace stepwatch::detail {

struct Status {
  double unix_s = 0;
  std::uint64_t now_ns = 0;
  bool ended = false;
  std::vector<OpenSpans> open;
  std::optional<OpenStep> step;
  PeakMemoryUse peak_memory{};  // NOLINT(readability-redundant-member-init): may be left out
};

}  // namespace stepwatch::detail
