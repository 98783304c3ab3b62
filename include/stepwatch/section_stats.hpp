// The statistics of one section, or of one operation of a profile.
#pragma once

#include <map>
#include <optional>
#include <stepwatch/rates.hpp>
#include <stepwatch/timing.hpp>

namespace stepwatch {

// The time on their streams of a path's device sections.
struct DeviceStats : Distribution {
  std::map<int, Distribution> per_layer;
};

// Calls over all threads and layers.
struct CallStats : Timing {
  std::map<int, Timing> per_layer;
  DeviceStats device;  // it arrives later, and so may fall in a later window than its host time
};

struct SectionStats : CallStats {
  std::optional<SectionThroughput> throughput;  // when it declared a cost

  // The same samples by where they ran. A process that never steps, in a run where another does,
  // is one of the `other_processes`.
  Timing stepping_thread;
  Timing other_threads;
  Timing other_processes;
};

}  // namespace stepwatch
