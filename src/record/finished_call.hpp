// Reads a call that the hot path has kept in a thread's ring.
#pragma once

#include <cstdint>
#include <stepwatch/detail/hot_path.hpp>

#include "data/paths.hpp"

namespace stepwatch::detail {

struct UnpackedCall {
  PathId path = kRootPath;
  Ticks start = 0;
  std::uint64_t ns = 0;
};

inline UnpackedCall unpack(const FinishedCall& call) noexcept {
  const Ticks start = call.start.load();
  const std::uint64_t packed = call.ns_and_path.load();
  return {.path = static_cast<PathId>(packed & ((1U << kCallPathBits) - 1)),
          .start = start,
          .ns = packed >> kCallPathBits};
}

}  // namespace stepwatch::detail
