// One process's sensors over time, and which of them moved when its steps slowed.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <stepwatch/history.hpp>
#include <string>
#include <vector>

#include "data/incidents.hpp"

namespace stepwatch::detail {

// Memory that has grown steadily, up to the last reading.
struct Growth {
  Sensor sensor = Sensor::resident;
  double from = 0;
  double to = 0;
  double seconds = 0;
};

class SensorLog {
 public:
  // A slowdown's sensors are compared over at most this long, on each side of its onset.
  static constexpr std::uint64_t kWindowNs = 20'000'000'000;

  void add(const SensorReading& reading);
  // Leaves out the readings before `ns`, which are of the job's start-up.
  void begin_at(std::uint64_t ns);
  [[nodiscard]] std::vector<SensorMove> moved(std::uint64_t onset_ns, std::uint64_t end_ns) const;
  [[nodiscard]] std::vector<Growth> growth() const;

 private:
  [[nodiscard]] std::vector<SensorReading> all() const;

  std::uint64_t from_ns_ = 0;
  ThinnedReadings whole_{256};
  std::deque<SensorReading> recent_;
};

// Such as "cpu_cores" or "gpu_clock_mhz".
const char* sensor_name(Sensor sensor);
std::vector<SensorSample> as_samples(const std::vector<SensorReading>& readings);

// "the GPU's clock fell from 1,980 to 1,410 MHz (thermal)", joined by commas; empty for none.
std::string describe_moves(const std::vector<SensorMove>& moves);
// What to try for the first that can be a cause; null when all are only effects.
const char* advice_for(const std::vector<SensorMove>& moves);

}  // namespace stepwatch::detail
