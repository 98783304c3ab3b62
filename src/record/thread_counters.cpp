#include "record/thread_counters.hpp"

#include "base/text.hpp"

namespace stepwatch::detail {
namespace {

Name valid_or_stand_in(const Name& name, std::string_view what, DropCounter& drops) {
  const char* fault = name_fault(name.text());
  if (fault == nullptr) return name;
  drops.invalid_name(what, name.text(), fault);
  return kInvalidName;
}

}  // namespace

ThreadCounters::Entry* ThreadCounters::find_or_add(const Name& name) {
  if (Counter* known = index_.find(name.key())) return static_cast<Entry*>(known);
  const Name valid = valid_or_stand_in(name, "counter", shared_.drops);
  if (Counter* known = index_.find(valid.key())) return static_cast<Entry*>(known);

  const std::string* kept_name = shared_.catalog.counter(valid.text());
  if (kept_name == nullptr) {
    shared_.drops.counter_over_limit(valid.text());
    return nullptr;
  }
  Entry& entry = entries_.emplace(valid.key(), *kept_name);
  table_.insert(index_, entry);
  return &entry;
}

void ThreadCounters::bump(const Name& name, CounterValue amount) {
  if (Entry* entry = find_or_add(name)) {
    increase(entry->whole, amount.whole);
    if (amount.real != 0) entry->real.fetch_add(amount.real);
  }
}

void ThreadCounters::set_gauge(const Name& name, double value) {
  GaugeCell* cell = nullptr;
  if (const auto known = gauges_.find(name.key()); known != gauges_.end()) {
    cell = known->second;
  } else {
    const Name valid = valid_or_stand_in(name, "gauge", shared_.drops);
    cell = shared_.catalog.gauge(valid.text());
    if (cell == nullptr) {
      shared_.drops.counter_over_limit(valid.text());
      return;
    }
    gauges_[valid.key()] = cell;
  }
  cell->value.store(value, std::memory_order_release);
  cell->changed.store(true, std::memory_order_release);
}

void ThreadCounters::collect(std::map<std::string, CounterValue>& into) {
  entries_.for_each([&](Entry& entry) {
    const std::uint64_t whole = entry.whole.load();
    // It is taken away, because a large sum would round later amounts to nothing.
    const double real = entry.real.load() != 0 ? entry.real.exchange(0) : 0;
    // A new counter shows even at zero, so that bump("cache_miss", 0) completes a pair.
    if (entry.seen == whole && real == 0) return;
    CounterValue& sum = into[entry.name];
    sum.whole += whole - entry.seen.value_or(0);
    sum.real += real;
    entry.seen = whole;
  });
}

}  // namespace stepwatch::detail
