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

struct Subject;

// `before_steps` is the time before each subject's first step, added up.
Goodput goodput_of(const Snapshot& snapshot, std::span<const Subject> subjects,
                   Seconds before_steps);

}  // namespace stepwatch::detail
