// Paths as numbers. A path's number is its place in a list, and is higher than its parent's.
#pragma once

#include <cstdint>
#include <stepwatch/detail/profiling.hpp>
#include <stepwatch/name.hpp>
#include <stepwatch/timing.hpp>
#include <string>
#include <vector>

namespace stepwatch::detail {

using PathId = std::uint32_t;
inline constexpr PathId kRootPath = 0;
inline constexpr PathId kOverflowPath = 1;

struct PathEntry {
  PathId parent = kRootPath;
  int layer = kNoLayer;
  std::string name;
  PathKind kind = PathKind::section;
  bool is_lost = false;  // from a damaged file, so the name is a stand-in
};

using PathList = std::vector<PathEntry>;

Path names_of(const PathList& paths, PathId id);

// At any depth. No path is inside itself.
bool is_inside(const Path& inner, const Path& outer);

// Its own layer, else that of the nearest section round it that has one.
int layer_of(const PathList& paths, PathId id);

}  // namespace stepwatch::detail
