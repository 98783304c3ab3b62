// Time by layer and operation, with a row for each layer.
#pragma once

#include <stepwatch/format.hpp>
#include <stepwatch/profile.hpp>
#include <string>

namespace stepwatch::detail {

// Each is empty when nothing has a layer; else it starts with an empty line.
std::string format_layers(const Profile& profile, const TableStyle& style);
// Of its profile, or else of its sections.
std::string format_layers(const Snapshot& snapshot, const TableStyle& style);

}  // namespace stepwatch::detail
