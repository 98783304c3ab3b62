#pragma once

#include <array>
#include <span>
#include <stepwatch/run.hpp>

namespace stepwatch::detail {

struct GoodputPart {
  const char* name;
  const char* label;
  Seconds Goodput::* member;
};

inline constexpr std::array<GoodputPart, 7> kGoodputParts{{
    {"productive", "productive steps", &Goodput::productive},
    {"startup", "start-up and compilation", &Goodput::startup},
    {"evaluation", "evaluation", &Goodput::evaluation},
    {"checkpoints", "checkpoints", &Goodput::checkpoints},
    {"stalls", "stalls", &Goodput::stalls},
    {"slowdowns", "slowdowns and spikes", &Goodput::slowdowns},
    {"other", "other", &Goodput::other},
}};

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
