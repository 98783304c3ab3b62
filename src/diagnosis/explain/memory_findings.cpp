// Growing memory in words.
#include "base/units.hpp"
#include "diagnosis/diagnosed_process.hpp"

namespace stepwatch::detail {

std::vector<Finding> memory_findings(DiagnosedProcesses processes) {
  std::vector<Finding> found;
  for (const Sensor sensor : {Sensor::resident, Sensor::gpu_memory}) {
    const DiagnosedProcess* worst = nullptr;
    Growth most;
    std::uint64_t growing = 0;
    for (const DiagnosedProcess& process : processes) {
      for (const Growth& growth : process.monitor->sensors().growth()) {
        if (growth.sensor != sensor) continue;
        ++growing;
        if (growth.to - growth.from <= most.to - most.from) continue;
        most = growth;
        worst = &process;
      }
    }
    if (worst == nullptr || most.seconds <= 0) continue;
    const bool on_host = sensor == Sensor::resident;
    const double rate = (most.to - most.from) / most.seconds;
    found.push_back(
        {.kind = "memory_growth",
         .severity = Severity::warning,
         .message =
             (on_host ? "Resident memory" : "The GPU's memory") + worst->where() +
             " keeps growing: from " + format_bytes(most.from) + " to " + format_bytes(most.to) +
             " in " + format_time(Seconds(most.seconds)) + ", or " + format_bytes(rate * 3600) +
             " an hour" +
             (growing > 1 ? "; it does in " + counted(growing - 1, "other process") + " too" : "") +
             ". Look for a list or cache that gains tensors at each step, such as losses kept "
             "without .item().",
         .rank = worst->rank,
         .cause = on_host ? "host" : "device",
         .evidence = {{"from_bytes", most.from}, {"to_bytes", most.to}, {"bytes_per_s", rate}}});
  }
  return found;
}

}  // namespace stepwatch::detail
