#include "capture/run_folder.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <optional>
#include <system_error>

#include "capture/run_file.hpp"
#include "record/text.hpp"

namespace stepwatch::detail {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> run_files(const std::string& path) {
  std::error_code error;
  if (fs::is_regular_file(path, error)) return {path};
  std::vector<std::string> files;
  for (fs::directory_iterator entry(path, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    std::error_code vanished;
    // Copying through macOS leaves a "._name" beside each file.
    if (name.ends_with(kFileSuffix) && !name.starts_with('.') && entry->is_regular_file(vanished)) {
      files.push_back(entry->path());
    }
  }
  if (error) throw Error("cannot read " + path + ": " + error.message());
  if (files.empty()) throw Error(path + " holds no run: it has no *.stepwatch file");
  std::ranges::sort(files);
  return files;
}

double modified_unix_s(const std::string& file) {
  struct stat status{};
  if (::stat(file.c_str(), &status) != 0) return 0;
  return static_cast<double>(status.st_mtim.tv_sec) +
         (static_cast<double>(status.st_mtim.tv_nsec) / 1e9);
}

}  // namespace

std::vector<RunListing> list_runs(const std::string& path) {
  std::map<std::string, RunListing> by_id;
  for (const std::string& file : run_files(path)) {
    // A file that cannot say which run it is from is placed by its name.
    const std::optional<Identity> identity = read_identity(file);
    const std::string name = fs::path(file).filename();
    const std::string id =
        identity ? identity->run_id : repair_utf8(name.substr(0, name.find('.')));
    const double started = identity ? identity->process.started_unix_s : modified_unix_s(file);
    RunListing& run = by_id[id];
    run.started_unix_s = run.files.empty() ? started : std::min(run.started_unix_s, started);
    run.id = id;
    run.files.push_back(file);
  }
  std::vector<RunListing> runs;
  runs.reserve(by_id.size());
  for (auto& [id, run] : by_id) runs.push_back(std::move(run));
  std::ranges::stable_sort(runs, {}, &RunListing::started_unix_s);
  return runs;
}

}  // namespace stepwatch::detail
