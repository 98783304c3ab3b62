// One thread's counters, and its shortcuts to the recorder's gauges.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <optional>
#include <stepwatch/detail/hot_path.hpp>
#include <stepwatch/snapshot.hpp>
#include <string>
#include <unordered_map>

#include "base/containers/key_table.hpp"
#include "base/containers/published_list.hpp"
#include "record/shared_state.hpp"

namespace stepwatch::detail {

class ThreadCounters {
 public:
  ThreadCounters(SharedState& shared, KeyIndex<Counter>& index) : shared_(shared), index_(index) {}

  void bump(const Name& name, CounterValue amount);
  void set_gauge(const Name& name, double value);

  // The collector's: adds what was counted since its last call.
  void collect(std::map<std::string, CounterValue>& into);

 private:
  struct Entry : Counter {
    Entry(std::uint64_t lookup_key, const std::string& counter_name)
        : filed_key(lookup_key), name(counter_name) {
      key = lookup_key;
    }

    const std::uint64_t filed_key;
    const std::string& name;  // the catalog's
    std::atomic<double> real{0};
    std::optional<std::uint64_t> seen;  // of `whole`
  };

  Entry* find_or_add(const Name& name);

  SharedState& shared_;
  KeyIndex<Counter>& index_;
  KeyTable<Counter, Entry> table_;
  PublishedList<Entry> entries_;
  std::unordered_map<std::uint64_t, GaugeCell*> gauges_;
};

}  // namespace stepwatch::detail
