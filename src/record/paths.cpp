#include "record/paths.hpp"

#include <algorithm>

namespace stepwatch::detail {

Path names_of(const PathList& paths, PathId id) {
  Path names;
  for (; id != kRootPath; id = paths.at(id).parent) names.push_back(paths.at(id).name);
  std::ranges::reverse(names);
  return names;
}

int layer_of(const PathList& paths, PathId id) {
  while (id != kRootPath && paths.at(id).layer == kNoLayer) id = paths.at(id).parent;
  return paths.at(id).layer;
}

}  // namespace stepwatch::detail
