// What the host did while a device had no work; or, without a device, while no operator ran.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "operators/trace_coverage.hpp"

namespace stepwatch::detail {

// Of those that the host's events show, which end at `sync`, a later one hides an earlier one.
enum class IdleCause : std::uint8_t {
  python,
  communication,
  launches,
  allocation,
  driver,
  input,
  compilation,
  sync,
  host_work,
  queued,
  unseen,
};

// docs/reference/profiling.md explains them.
inline constexpr std::array kIdleCauseNames{"Python between operators",
                                            "collectives on the host",
                                            "kernel launches",
                                            "memory allocation",
                                            "slow driver calls",
                                            "data loading",
                                            "compilation",
                                            "synchronisation",
                                            "other work on the host",
                                            "gaps between queued kernels",
                                            "work that is not in the trace"};

struct IdleRange : TimeRange {
  IdleCause cause = IdleCause::python;
};

struct IdleTimeline {
  // The events are linked. Where some are missing, nothing is put on the host.
  IdleTimeline(const ProfilerEvents& events, const TraceCoverage& coverage);

  TimeUnion busy;               // of the device
  std::vector<IdleRange> idle;  // in order, over the whole trace
  // Those that have a real part in the work, and the mean one's share of `busy`.
  std::uint64_t devices = 0;
  double share_of_each = 1;
};

// Whether the loop, or a thread that works for it, is that one.
bool is_working_thread(const ProfilerEvents& events, const HostThread& thread);

}  // namespace stepwatch::detail
