#include "record/catalog.hpp"

#include <cstddef>
#include <stepwatch/snapshot.hpp>

#include "base/limits.hpp"

namespace stepwatch::detail {

Catalog::Catalog() : paths_(2) { paths_[kOverflowPath].name = kOverflowName; }

std::optional<PathId> Catalog::path(PathId parent, std::string_view name, int layer,
                                    PathKind kind) {
  const std::scoped_lock lock(mutex_);
  const auto known = path_ids_.find({parent, layer, kind, name});
  if (known != path_ids_.end()) return known->second;
  if (path_ids_.size() >= kMaxPaths) return std::nullopt;
  const auto id = static_cast<PathId>(paths_.size());
  paths_.push_back({.parent = parent, .layer = layer, .name = std::string(name), .kind = kind});
  path_ids_.emplace(std::tuple(parent, layer, kind, std::string_view(paths_.back().name)), id);
  return id;
}

const std::string* Catalog::counter(std::string_view name) {
  const std::scoped_lock lock(mutex_);
  const auto known = counters_.find(name);
  if (known != counters_.end()) return &*known;
  return has_room_for_counter() ? &*counters_.emplace(name).first : nullptr;
}

GaugeCell* Catalog::gauge(std::string_view name) {
  const std::scoped_lock lock(mutex_);
  const auto known = gauges_.find(name);
  if (known != gauges_.end()) return &known->second;
  return has_room_for_counter() ? &gauges_[std::string(name)] : nullptr;
}

const PathEntry& Catalog::entry(PathId id) const {
  const std::scoped_lock lock(mutex_);
  return paths_.at(id);
}

void Catalog::update(PathList& copy) const {
  const std::scoped_lock lock(mutex_);
  copy.insert(copy.end(), paths_.begin() + static_cast<std::ptrdiff_t>(copy.size()), paths_.end());
}

void Catalog::take_gauges(std::map<std::string, double>& into) {
  const std::scoped_lock lock(mutex_);
  for (auto& [name, cell] : gauges_) {
    if (cell.changed.exchange(false)) into[name] = cell.value.load();
  }
}

bool Catalog::has_room_for_counter() const {
  return counters_.size() + gauges_.size() < kMaxCounters;
}

}  // namespace stepwatch::detail
