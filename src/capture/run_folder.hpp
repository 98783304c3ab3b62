// Sorts a folder's files into runs.
#pragma once

#include <string>
#include <vector>

namespace stepwatch::detail {

struct RunListing {
  std::string id;
  double started_unix_s = 0;
  std::vector<std::string> files;
};

// Oldest first, and never empty: throws Error when `path` holds no run.
std::vector<RunListing> list_runs(const std::string& path);

}  // namespace stepwatch::detail
