// The names one recorder knows, within its limits. A thread asks once for each name it uses.
#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <tuple>

#include "data/paths.hpp"

namespace stepwatch::detail {

// One for all threads, so that the last write wins.
struct GaugeCell {
  std::atomic<double> value{0};
  std::atomic<bool> changed{false};
};

// Its lock is held only to look up, add or copy entries, never across other work.
class Catalog {
 public:
  Catalog();

  // Each of these gives nothing when the name is new and there is no room for it.
  std::optional<PathId> path(PathId parent, std::string_view name, int layer, PathKind kind);
  const std::string* counter(std::string_view name);
  GaugeCell* gauge(std::string_view name);

  // It stays where it is, and never changes.
  [[nodiscard]] const PathEntry& entry(PathId id) const;
  // Appends the paths that `copy` lacks.
  void update(PathList& copy) const;
  // Writes the gauges that were set since the last call.
  void take_gauges(std::map<std::string, double>& into);

 private:
  [[nodiscard]] bool has_room_for_counter() const;

  mutable std::mutex mutex_;
  std::deque<PathEntry> paths_;
  std::map<std::tuple<PathId, int, PathKind, std::string_view>, PathId> path_ids_;
  std::set<std::string, std::less<>> counters_;
  std::map<std::string, GaugeCell, std::less<>> gauges_;
};

}  // namespace stepwatch::detail
