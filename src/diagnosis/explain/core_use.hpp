// How much of its cores a job uses in its steady steps.
#pragma once

#include <optional>

#include "diagnosis/diagnosed_process.hpp"

namespace stepwatch::detail {

struct CoreUse {
  double allowed = 0;
  double used = 0;  // by the processes on those cores and their workers
};

// A sensor from the first steady step to the last. Absent with fewer than two readings.
std::optional<double> in_steady_time(const DiagnosedProcess& process, Sensor sensor);
// At a time, on average. Those that wait take no core.
double running_workers(const Detectors& detectors);
// Absent without the sensors or the number of cores. If other programs keep the loop waiting for a
// core, all count as used.
std::optional<CoreUse> core_use_of(const DiagnosedProcess& process, DiagnosedProcesses all);

}  // namespace stepwatch::detail
