// The checks that a measurement makes on itself. Those of a profile are `checked`, in profile.hpp.
#pragma once

#include <stepwatch/detail/api.h>

#include <optional>
#include <stepwatch/profile.hpp>
#include <stepwatch/snapshot.hpp>
#include <string>

#include "data/finding_catalogue.hpp"

namespace stepwatch::detail {

// Coverage and overhead, with the steps as the measured span.
STEPWATCH_API Verdicts check_steps(const Snapshot& snapshot);

// One finding for the steps, and one for each metered section, whose MFU, HFU or MBU is over 100%.
std::vector<Finding> over_peak(const Snapshot& snapshot);

// Notes that a check applied, and its violation if there is one.
void add_verdict(Verdicts& verdicts, const FindingType& type, std::optional<std::string> violation,
                 std::string_view blank = {});

}  // namespace stepwatch::detail
