// The parts of a profile's text that a run's report shares.
#pragma once

#include <stepwatch/format.hpp>
#include <stepwatch/profile.hpp>
#include <string>
#include <utility>
#include <vector>

namespace stepwatch::detail {

// Those that took place, in the order in which they are shown.
std::vector<std::pair<std::string, const Phase*>> phases_of(const Profile& profile);

// Its total, the rates of its phases, and how the checks came out.
std::string format_profile_summary(const ProfileReport& report, const TableStyle& style);

// A table for each phase.
std::string format_operations(const Profile& profile, const TableStyle& style);

}  // namespace stepwatch::detail
