// Device time as the recorder keeps it. `src/device` measures it.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <stepwatch/detail/duration_stats.hpp>
#include <stepwatch/snapshot.hpp>
#include <string>
#include <vector>

#include "base/non_copyable.hpp"
#include "data/steps/step_rows.hpp"

namespace stepwatch::detail {

struct DeviceSample {
  PathId path = kRootPath;
  std::uint64_t step_token = 0;  // of the step that was open at the launch
  std::uint64_t ns = 0;
  std::uint64_t covered_ns = 0;         // what it adds to its stream's time in timed work
  const std::string* stream = nullptr;  // the source's, which outlives the sample
};

// The device time of some steps.
struct DeviceSplit {
  Shares shares;
  std::map<std::string, std::uint64_t> timed_ns;  // by stream

  // All are of one stream.
  void add(std::span<const DeviceSample> samples);
  void merge(const DeviceSplit& other);
};

struct DeviceTotals {
  std::map<PathId, DurationStats> sections;
  std::map<std::string, std::uint64_t> timed_ns;  // by stream
  DeviceSplit in_steps;
  DeviceSplit in_unsteady_steps;  // a part of that
  std::optional<std::uint64_t>
      pending;  // intervals launched and not yet arrived, when that changed

  [[nodiscard]] bool empty() const {
    return sections.empty() && in_steps.shares.empty() && !pending;
  }
  // All are of one stream.
  void add(std::span<const DeviceSample> samples);
  void merge(const DeviceTotals& later);
};

// A recorder's device sections that have not arrived.
class DeviceSource : NonCopyable {
 public:
  virtual ~DeviceSource() = default;

  // Calls the driver, so only for the application's own threads.
  virtual void deliver(bool wait) noexcept = 0;
  // The collector's: what went missing since its last call. Does not call the driver.
  virtual void collect(Dropped& dropped, DeviceTotals& totals) noexcept = 0;
};

}  // namespace stepwatch::detail
