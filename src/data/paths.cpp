#include "data/paths.hpp"

#include <algorithm>

#include "base/limits.hpp"

namespace stepwatch::detail {

Path names_of(const PathList& paths, PathId id) {
  Path names;
  // A damaged file can chain its paths deeper than a recorder does.
  for (; id != kRootPath && names.size() <= kMaxDepth; id = paths.at(id).parent)
    names.push_back(paths.at(id).name);
  std::ranges::reverse(names);
  return names;
}

bool is_inside(const Path& inner, const Path& outer) {
  return inner.size() > outer.size() && std::equal(outer.begin(), outer.end(), inner.begin());
}

int layer_of(const PathList& paths, PathId id) {
  while (id != kRootPath && paths.at(id).layer == kNoLayer) id = paths.at(id).parent;
  return paths.at(id).layer;
}

}  // namespace stepwatch::detail
