// The figures of requests. Each is kept as a path of its own kind, under this name.
#pragma once

#include <array>
#include <cstdint>
#include <stepwatch/snapshot.hpp>

namespace stepwatch::detail {

enum class RequestFigure : std::uint8_t {
  queue,
  first_token,
  chunk_gap,
  per_token,
  latency,
  cancelled,
};

struct RequestField {
  const char* name;
  const char* label;
  Distribution RequestStats::* member;
};

// By `RequestFigure`.
inline constexpr std::array<RequestField, 6> kRequestFields{{
    {"queue", "in the queue", &RequestStats::queue},
    {"first_token", "to the first token", &RequestStats::first_token},
    {"chunk_gap", "between chunks", &RequestStats::chunk_gap},
    {"per_token", "an output token", &RequestStats::per_token},
    {"latency", "to the end", &RequestStats::latency},
    {"cancelled", "until cancelled", &RequestStats::cancelled},
}};

}  // namespace stepwatch::detail
