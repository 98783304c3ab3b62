// What C++20's algorithms lack.
#pragma once

#include <algorithm>
#include <functional>
#include <iterator>
#include <map>
#include <string>
#include <vector>

namespace stepwatch::detail {

// `project` of each item, in order.
template <class Items, class Project>
auto to_vector(const Items& items, Project project) {
  std::vector<std::remove_cvref_t<decltype(std::invoke(project, *std::begin(items)))>> projected;
  projected.reserve(std::size(items));
  for (const auto& item : items) projected.push_back(std::invoke(project, item));
  return projected;
}

// For a loop. Clang 14 cannot compile libstdc++'s views.
template <class Items>
auto last_to_first(Items& items) {
  struct Reversed {
    Items* items;
    [[nodiscard]] auto begin() const { return std::rbegin(*items); }
    [[nodiscard]] auto end() const { return std::rend(*items); }
  };
  return Reversed{&items};
}

template <class Key, class Value>
std::vector<Value> values_of(const std::map<Key, Value>& map) {
  return to_vector(map, &std::pair<const Key, Value>::second);
}

template <class Texts>
std::string join(const Texts& texts, const char* separator) {
  std::string joined;
  for (const auto& text : texts) joined.append(joined.empty() ? "" : separator).append(text);
  return joined;
}

// Of an even number of values, the higher of the two in the middle. `values` is not empty.
template <class Values>
auto upper_median(Values values) {
  const auto middle = values.begin() + (std::ssize(values) / 2);
  std::ranges::nth_element(values, middle);
  return *middle;
}

// Merges two lists that are sorted by `key`, combining items whose keys are equal.
template <class List, class Items, class Key, class Combine>
void merge_sorted(List& into, const Items& from, Key key, Combine combine) {
  const std::size_t size = into.size();
  std::size_t at = 0;
  for (const auto& item : from) {
    while (at < size && std::invoke(key, into[at]) < std::invoke(key, item)) ++at;
    if (at < size && std::invoke(key, into[at]) == std::invoke(key, item)) {
      combine(into[at], item);
    } else {
      into.push_back(item);
    }
  }
  if (into.size() == size) return;
  std::ranges::inplace_merge(into, into.begin() + static_cast<std::ptrdiff_t>(size), {}, key);
}

}  // namespace stepwatch::detail
