// Gives one back end for each native stream, so that its intervals keep their order.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "base/forks.hpp"

namespace stepwatch::detail {

template <class Key, class Value>
class BackendCache {
 public:
  template <class Make>
  std::shared_ptr<Value> find_or(const Key& key, Make make) {
    const std::scoped_lock lock(mutex_);
    if (auto alive = entries_[key].lock()) return alive;
    std::erase_if(entries_, [](const auto& entry) { return entry.second.expired(); });
    std::shared_ptr<Value> made = make();
    entries_[key] = made;
    return made;
  }

 private:
  std::mutex mutex_;
  std::map<Key, std::weak_ptr<Value>> entries_;
};

}  // namespace stepwatch::detail
