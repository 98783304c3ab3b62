#include "record/observations.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include "record/merge.hpp"

namespace stepwatch::detail {
namespace {

template <class Item>
void append_newest(std::vector<Item>& into, std::vector<Item>& later, std::size_t most) {
  std::ranges::move(later, std::back_inserter(into));
  if (into.size() > most) into.erase(into.begin(), into.end() - static_cast<std::ptrdiff_t>(most));
}

}  // namespace

void ThinnedReadings::add(const SensorReading& reading) {
  if (!kept_.empty() && minus_or_zero(reading.now_ns, kept_.back().now_ns) <= least_gap_ns_) return;
  kept_.push_back(reading);
  if (kept_.size() < most_) return;
  least_gap_ns_ = (((kept_.back().now_ns - kept_.front().now_ns) / most_) + 1) * 2;
  const std::vector<SensorReading> finer = std::exchange(kept_, {});
  for (const SensorReading& each : finer) add(each);
}

void Observations::merge(Observations later) {
  append_newest(readings, later.readings, 3600);
  append_newest(traces, later.traces, 16);
}

}  // namespace stepwatch::detail
