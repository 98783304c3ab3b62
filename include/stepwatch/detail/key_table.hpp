// An open-addressed table of pointers to entries that hold their own `key`, for one thread.
#pragma once

#include <stepwatch/detail/api.h>

#include <cstdint>

namespace stepwatch::detail {

// The part that lookups need. `KeyTable` in the library owns the slots and keeps some empty.
template <class Entry>
struct KeyIndex {
  static constexpr Entry* kNoSlots = nullptr;

  Entry* const* slots = &kNoSlots;
  std::uint64_t mask = 0;

  // Finds the entry that was filed under `key` and now holds `held`.
  [[nodiscard]] STEPWATCH_ALWAYS_INLINE Entry* find(std::uint64_t key,
                                                    std::uint64_t held) const noexcept {
    Entry* entry = slots[key & mask];
    if (entry != nullptr && entry->key == held) [[likely]] {
      return entry;
    }
    while (entry != nullptr && entry->key != held) entry = slots[++key & mask];
    return entry;
  }

  [[nodiscard]] STEPWATCH_ALWAYS_INLINE Entry* find(std::uint64_t key) const noexcept {
    return find(key, key);
  }
};

}  // namespace stepwatch::detail
