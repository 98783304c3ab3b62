// Gives one back end for each native stream, so that its intervals keep their order.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>

#include "record/forks.hpp"

namespace stepwatch::detail {

// A process-wide object that is never destroyed, and that a forked child makes anew.
template <class Object>
Object& one_for_this_process() {
  struct Held {
    std::uint64_t forks = fork_depth.load();
    Object object;
  };
  static std::atomic<Held*> held{nullptr};
  Held* known = held.load();
  if (known != nullptr && known->forks == fork_depth.load()) return known->object;
  auto fresh = std::make_unique<Held>();
  return held.compare_exchange_strong(known, fresh.get()) ? fresh.release()->object : known->object;
}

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
