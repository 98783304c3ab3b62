// The data of the page's flame graph, as JSON of bounded size.
#pragma once

#include <stepwatch/detail/api.h>

#include <stepwatch/run.hpp>
#include <string>

namespace stepwatch::detail {

// `processes`, of which each has
//   `frames`     function, file, line, and whether it is the user's own
//   `nodes`      [parent, frame] of each box but the root, which is number 0
//   `threads`, `sections`, and `spans` of the run, some of which are paired as `slowdowns`
//   `times`      [node, thread, section, a bit for each span, state, microseconds], where the state
//                is 0 for running, 1 for waiting for the GIL and 2 for blocked
// It reads the run's files again.
STEPWATCH_API std::string flame_graph(const Run& run);

}  // namespace stepwatch::detail
