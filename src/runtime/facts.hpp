// A running recorder's facts about its program.
#pragma once

#include <stepwatch/detail/api.h>

#include <functional>
#include <stepwatch/recorder.hpp>

#include "data/program_facts.hpp"

namespace stepwatch::detail {

struct SharedState;

// Those that adapters gave, and the cores. A manual clock's job does not run on this host's cores.
ProgramFacts current_facts(const SharedState& shared);

// For adapters, from any thread.
STEPWATCH_API void change_facts(RecorderBase& recorder,
                                const std::function<void(ProgramFacts&)>& change);
STEPWATCH_API double seconds_on_clock(RecorderBase& recorder);
STEPWATCH_API bool has_closed_a_step(RecorderBase& recorder);

}  // namespace stepwatch::detail
