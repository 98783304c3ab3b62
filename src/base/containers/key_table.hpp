// Owns the slots of a `KeyIndex`.
#pragma once

#include <algorithm>
#include <cstdint>
#include <stepwatch/detail/key_table.hpp>
#include <vector>

namespace stepwatch::detail {

// `Stored` derives from `Entry`, and its `filed_key` is the key it was inserted under.
template <class Entry, class Stored>
class KeyTable {
 public:
  void insert(KeyIndex<Entry>& index, Stored& entry) {
    // At most a quarter full, so that the first probe nearly always decides.
    if ((size_ + 1) * 4 > slots_.size()) {
      std::vector<Entry*> grown(std::max<std::size_t>(slots_.size() * 2, 4));
      for (Entry* held : slots_) {
        if (held != nullptr) place(grown, *static_cast<Stored*>(held));
      }
      slots_.swap(grown);
      index = {.slots = slots_.data(), .mask = slots_.size() - 1};
    }
    place(slots_, entry);
    ++size_;
  }

 private:
  static void place(std::vector<Entry*>& slots, Stored& entry) {
    std::uint64_t slot = entry.filed_key;
    while (slots[slot & (slots.size() - 1)] != nullptr) ++slot;
    slots[slot & (slots.size() - 1)] = &entry;
  }

  std::vector<Entry*> slots_;
  std::size_t size_ = 0;
};

}  // namespace stepwatch::detail
