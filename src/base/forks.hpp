// Process-wide state that a fork cannot spoil.
#pragma once

#include <pthread.h>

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

// A key whose value is given to `AtThreadEnd`, after the thread's thread_local objects are gone.
template <void (*AtThreadEnd)(void*)>
class ThreadKey {
 public:
  static pthread_key_t get() noexcept {
    static_cast<void>(kMadeAtLoad);  // a template has only the members that are used
    return made_once();
  }

 private:
  static pthread_key_t made_once() noexcept {
    static const pthread_key_t key = [] {
      pthread_key_t made{};
      pthread_key_create(&made, AtThreadEnd);
      return made;
    }();
    return key;
  }

  // A fork in the middle of a lazy first use would leave the child waiting for ever.
  static inline const pthread_key_t kMadeAtLoad = made_once();
};

}  // namespace stepwatch::detail
