// What a monitor has concluded from single steps. A run file keeps it, because the steps of a long
// run are merged, and then no longer show it.
#pragma once

#include <string>
#include <string_view>

#include "analysis/slowdown_watch.hpp"
#include "analysis/spike_watch.hpp"
#include "analysis/stall_watch.hpp"

namespace stepwatch::detail {

struct Events {
  std::uint64_t warmup_steps = 0;
  double warmup_seconds = 0;
  // These three count those that were too many to keep, too.
  double slow_seconds = 0;
  double stalled_seconds = 0;  // of the stalls that have ended
  std::uint64_t ended_stalls = 0;

  std::vector<Episode> slowdowns;
  std::map<Path, SpikeGroup> spikes;
  std::vector<Stall> stalls;
};

// Without a stall that goes on, which the file's last status shows.
std::string encode_events(const Events& events);
// Throws Malformed.
Events decode_events(std::string_view payload, PathList& paths);

}  // namespace stepwatch::detail
