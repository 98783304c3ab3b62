#include "format/run_folder.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <system_error>

#include "base/lists.hpp"
#include "base/text.hpp"
#include "format/run_file.hpp"
#include "format/run_id.hpp"

namespace stepwatch::detail {
namespace {

namespace fs = std::filesystem;

// Hosts that are started by hand are this far apart at most.
constexpr double kLongestLaunchS = 600;

void add_run_files(const fs::path& folder, int depth, std::vector<std::string>& files) {
  std::error_code error;
  std::vector<fs::path> folders;
  const std::size_t before = files.size();
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    std::error_code vanished;
    if (name.starts_with('.'))
      continue;  // copying through macOS leaves a "._name" beside each file
    if (name.ends_with(kFileSuffix) && entry->is_regular_file(vanished)) {
      files.push_back(entry->path());
    } else if (entry->is_directory(vanished)) {
      folders.push_back(entry->path());
    }
  }
  if (error && depth == 0) throw Error("cannot read " + folder.string() + ": " + error.message());
  // As when each host's folder was copied whole.
  if (files.size() == before && depth < 2) {
    for (const fs::path& inner : folders) add_run_files(inner, depth + 1, files);
  }
}

std::vector<std::string> run_files(const std::string& path) {
  if (std::error_code error; fs::is_regular_file(path, error)) return {path};
  std::vector<std::string> files;
  add_run_files(path, 0, files);
  if (files.empty()) throw Error(path + " holds no run: it has no *.stepwatch file");
  std::ranges::sort(files);
  return files;
}

// The ranks of a job, or of its part on one host.
struct RankSet {
  explicit RankSet(const RunListing& run) : started_unix_s(run.files.front().started_unix_s) {
    for (const ListedFile& file : run.files) {
      if (!file.rank || !is_made_up_id(file.run_id)) continue;
      ranks.insert(*file.rank);
      world_size = file.world_size.value_or(0);
    }
  }

  [[nodiscard]] bool goes_with(const RankSet& later) const {
    return world_size > 1 && world_size == later.world_size &&
           later.started_unix_s - started_unix_s <= kLongestLaunchS &&
           std::ranges::none_of(later.ranks, [this](int rank) { return ranks.contains(rank); });
  }

  double started_unix_s;
  int world_size = 0;
  std::set<int> ranks;
};

// Each host of a job makes up an id of its own, unless it is given one.
std::vector<RunListing> with_hosts_joined(std::vector<RunListing> parts) {
  std::vector<RunListing> runs;
  std::map<int, std::pair<std::size_t, RankSet>> latest;  // by world size
  for (RunListing& part : parts) {
    RankSet own(part);
    const auto earlier = latest.find(own.world_size);
    if (earlier == latest.end() || !earlier->second.second.goes_with(own)) {
      latest.insert_or_assign(own.world_size, std::pair(runs.size(), own));
      runs.push_back(std::move(part));
      continue;
    }
    auto& [place, joined] = earlier->second;
    joined.ranks.merge(own.ranks);
    runs[place].ids.merge(part.ids);
    runs[place].files.insert(runs[place].files.end(), part.files.begin(), part.files.end());
  }
  for (RunListing& run : runs) std::ranges::stable_sort(run.files, {}, &ListedFile::started_unix_s);
  return runs;
}

double modified_unix_s(const std::string& file) {
  struct stat status{};
  if (::stat(file.c_str(), &status) != 0) return 0;
  return static_cast<double>(status.st_mtim.tv_sec) +
         (static_cast<double>(status.st_mtim.tv_nsec) / 1e9);
}

}  // namespace

ListedFile RunFolder::describe(const std::string& file) {
  if (const auto known = known_.find(file); known != known_.end()) return known->second;
  try {
    ReadingPlace start;
    const Identity identity = read_identity(file, start);
    return known_[file] = {.path = file,
                           .run_id = identity.run_id,
                           .started_unix_s = identity.process.started_unix_s,
                           .rank = identity.process.rank,
                           .world_size = identity.process.world_size};
  } catch (const std::runtime_error&) {
    // It is placed by its name. Reading the whole file says what is wrong with it.
    const std::string name = fs::path(file).filename();
    return {.path = file,
            .run_id = repair_utf8(name.substr(0, name.find('.'))),
            .started_unix_s = modified_unix_s(file)};
  }
}

std::vector<RunListing> RunFolder::list() {
  auto files = to_vector(run_files(path_), [this](const auto& file) { return describe(file); });
  std::ranges::stable_sort(files, {}, &ListedFile::started_unix_s);
  std::vector<RunListing> parts;
  std::map<std::string, std::size_t> places;
  for (ListedFile& file : files) {
    const auto [place, is_new] = places.emplace(file.run_id, parts.size());
    if (is_new) parts.push_back({.ids = {file.run_id}, .files = {}});
    parts[place->second].files.push_back(std::move(file));
  }
  return with_hosts_joined(std::move(parts));
}

}  // namespace stepwatch::detail
