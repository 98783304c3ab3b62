// The parts of a profile's text that a run's report shares.
#pragma once

#include <stepwatch/format.hpp>
#include <stepwatch/profile.hpp>
#include <string>
#include <utility>
#include <vector>

#include "export/text/grid.hpp"

namespace stepwatch::detail {

// Those that took place, in the order in which they are shown.
std::vector<std::pair<std::string, const Phase*>> phases_of(const Profile& profile);

// Its total, the rates of its phases, and how the checks came out.
std::string format_profile_summary(const ProfileReport& report, const TableStyle& style);

// It has no rows if it would only repeat the total.
Grid phase_grid(const Profile& profile, const TableStyle& style);
// Empty without one.
std::string basis_text(const Profile& profile, bool unicode);

// A table for each phase.
std::vector<Grid> operation_grids(const Profile& profile, const TableStyle& style);
std::string format_operations(const Profile& profile, const TableStyle& style);

}  // namespace stepwatch::detail
