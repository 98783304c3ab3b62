// The chunks of sensors and traces. Decoders throw Malformed.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "data/observations.hpp"

namespace stepwatch::detail {

std::string encode_readings(std::span<const SensorReading> readings);
std::vector<SensorReading> decode_readings(std::string_view payload);

std::string encode_trace(const RawTrace& trace);
RawTrace decode_trace(std::string_view payload, PathList& paths);
// Only its reason and its step.
RawTrace decode_trace_heading(std::string_view payload);

}  // namespace stepwatch::detail
