// Shares of a peak that cannot be right.
#pragma once

#include <stepwatch/finding.hpp>
#include <vector>

namespace stepwatch::detail {

// One finding for the steps, and one for each metered section, whose MFU, HFU or MBU is over 100%.
std::vector<Finding> over_peak(const Snapshot& snapshot);

}  // namespace stepwatch::detail
