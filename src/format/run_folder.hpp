// Sorts a folder's files into runs.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace stepwatch::detail {

struct ListedFile {
  std::string path;
  std::string run_id;
  double started_unix_s = 0;
  std::optional<int> rank{};
  std::optional<int> world_size{};
};

struct RunListing {
  std::set<std::string> ids;      // several where hosts that each made one up are joined
  std::vector<ListedFile> files;  // by start

  [[nodiscard]] const std::string& id() const { return files.front().run_id; }
};

// Opens each file once, however often it is asked.
class RunFolder {
 public:
  explicit RunFolder(std::string path) : path_(std::move(path)) {}

  [[nodiscard]] const std::string& path() const { return path_; }
  // Oldest first, and never empty: throws Error when the folder holds no run.
  std::vector<RunListing> list();

 private:
  ListedFile describe(const std::string& file);

  std::string path_;
  std::map<std::string, ListedFile> known_;
};

}  // namespace stepwatch::detail
