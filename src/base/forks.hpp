// Lets an object tell that it was inherited through a fork.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

namespace stepwatch::detail {

// One higher in a forked child than in its parent.
inline std::atomic<std::uint64_t> fork_depth{0};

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

}  // namespace stepwatch::detail
