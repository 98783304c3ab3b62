// The checks that a measurement makes on itself. Those of a profile are `checked`, in profile.hpp.
#pragma once

#include <stepwatch/detail/api.h>

#include <optional>
#include <stepwatch/profile.hpp>
#include <stepwatch/snapshot.hpp>
#include <string>

namespace stepwatch::detail {

// Coverage and overhead, with the steps as the measured span.
STEPWATCH_API Verdicts check_steps(const Snapshot& snapshot);

// Notes that a check applied, and its violation if there is one.
void add_verdict(Verdicts& verdicts, const std::string& kind, Severity severity,
                 std::optional<std::string> violation);

}  // namespace stepwatch::detail
