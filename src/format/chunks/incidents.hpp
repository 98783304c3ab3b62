// The chunk of slowdowns, spikes and stalls.
#pragma once

#include <string>
#include <string_view>

#include "data/incidents.hpp"

namespace stepwatch::detail {

// Without a stall that goes on, which the file's last status shows.
std::string encode_incidents(const Incidents& incidents);
// Throws Malformed.
Incidents decode_incidents(std::string_view payload, PathList& paths);

}  // namespace stepwatch::detail
