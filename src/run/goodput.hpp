#pragma once

#include <span>
#include <stepwatch/run.hpp>

namespace stepwatch::detail {

struct DiagnosedProcess;

struct RunFile;

// The time outside steps that is no evaluation, checkpoint or compilation, added up over processes.
struct TimeOutsideSteps {
  Seconds before{};
  Seconds between{};
  Seconds after{};

  void add(const RunFile& file);
};

Goodput goodput_of(const Snapshot& snapshot, std::span<const DiagnosedProcess> processes,
                   const TimeOutsideSteps& outside_steps);

}  // namespace stepwatch::detail
