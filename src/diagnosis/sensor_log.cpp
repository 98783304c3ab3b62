#include "diagnosis/sensor_log.hpp"

#include <algorithm>
#include <cmath>
#include <span>

#include "base/lists.hpp"
#include "base/sums.hpp"

namespace stepwatch::detail {
namespace {

constexpr double kMebibyte = 1 << 20;

constexpr const char* kFindCompetitor =
    "Look for another process on this host's cores, or for more threads than cores.";
constexpr const char* kCheckGpu =
    "Check that GPU's cooling and power limit: nvidia-smi -q -d PERFORMANCE.";

constexpr std::array<SensorFacts, kSensorCount> kSensorFacts{{
    /* cpu_cores */ {0.1, 0.15, true, nullptr},
    /* cpu_wait_share */ {0.05, 0.5, false, kFindCompetitor},
    /* steal_share */
    {0.03, 0.5, false,
     "Another virtual machine is taking this one's CPU time: move to a dedicated instance."},
    /* throttled_share */
    {0.03, 0.5, false, "Raise the container's CPU limit, or use fewer threads."},
    /* switches_per_s */ {30, 0.6, false, kFindCompetitor},
    /* major_faults_per_s */
    {10, 0.6, false,
     "Memory is short, or mapped files have left the page cache: free some memory."},
    /* io_wait_share */ {0.05, 0.5, false, "Check the disk or network storage that the job reads."},
    /* gpu_energy_j */ {HUGE_VAL, 1, false, nullptr},
    /* resident_bytes */ {256 * kMebibyte, 0.2, false, nullptr},
    /* gpu_clock_mhz */ {30, 0.03, true, kCheckGpu},
    /* gpu_memory_clock_mhz */ {30, 0.03, true, kCheckGpu},
    /* gpu_throttle_reasons */ {0, 0, false, kCheckGpu},
    /* gpu_temperature_c */ {6, 0, false, nullptr},
    /* gpu_power_w */ {20, 0.15, true, nullptr},
    /* gpu_memory_bytes */ {256 * kMebibyte, 0.1, false, nullptr},
    /* gpu_busy_share */ {0.15, 0.15, true, nullptr},
}};

// NVML's bits. Idle and the clock settings are no throttling.
constexpr std::uint64_t kThermal = 0x20 | 0x40;
constexpr std::uint64_t kPower = 0x4 | 0x80;
constexpr std::uint64_t kHardware = 0x8;

std::uint64_t throttle_bits(double mask) {
  return static_cast<std::uint64_t>(std::min(mask, 0x1p62)) & (kThermal | kPower | kHardware);
}

using Readings = std::span<const SensorReading>;

// Over the time from the first reading to the last. A level is that of the readings after the
// first.
std::optional<double> figure_over(Readings readings, Sensor sensor) {
  if (readings.size() < 2) return std::nullopt;
  if (counts_up(sensor)) {
    const auto first = readings.front().get(sensor);
    const auto last = readings.back().get(sensor);
    if (!first || !last || *last < *first) return std::nullopt;
    const Seconds time = to_seconds(minus_or_zero(readings.back().now_ns, readings.front().now_ns));
    return ratio(*last - *first, time.count());
  }
  std::vector<double> levels;
  for (const SensorReading& reading : readings.subspan(1)) {
    const auto level = reading.get(sensor);
    if (!level) continue;
    const bool is_mask = sensor == Sensor::gpu_throttle;
    levels.push_back(is_mask ? static_cast<double>(throttle_bits(*level)) : *level);
  }
  if (levels.empty()) return std::nullopt;
  return upper_median(std::move(levels));
}

bool has_moved(const SensorMove& move) {
  if (move.sensor == Sensor::gpu_throttle)
    return (throttle_bits(move.after) & ~throttle_bits(move.before)) != 0;
  const SensorFacts& facts = facts_of(move.sensor);
  const double change = facts.falls ? move.before - move.after : move.after - move.before;
  const double size = facts.advice != nullptr ? change : std::abs(change);
  return size >=
         std::max(facts.least_change, facts.least_share * std::max(move.before, move.after));
}

// The lowest of each fifth, because a healthy job's memory rises and falls within a step. The first
// fifth has its start-up.
constexpr std::size_t kParts = 5;
constexpr std::size_t kFewestForGrowth = 3 * kParts;

std::optional<Growth> growth_of(Readings readings, Sensor sensor) {
  if (readings.size() < kFewestForGrowth) return std::nullopt;
  std::array<double, kParts> lowest{};
  lowest.fill(HUGE_VAL);
  for (std::size_t at = 0; at < readings.size(); ++at) {
    double& own = lowest[at * kParts / readings.size()];
    own = std::min(own, readings[at].get(sensor).value_or(HUGE_VAL));
  }
  const double grown = lowest.back() - lowest[1];
  if (!std::isfinite(grown) || grown < std::max(64 * kMebibyte, 0.05 * lowest[1]))
    return std::nullopt;
  for (std::size_t part = 2; part < kParts; ++part) {
    if (lowest[part] - lowest[part - 1] < grown / 8) return std::nullopt;
  }
  const Seconds time = to_seconds(minus_or_zero(readings.back().now_ns, readings.front().now_ns));
  return Growth{.sensor = sensor,
                .from = lowest[1],
                .to = lowest.back(),
                .seconds = time.count() * (kParts - 2) / kParts};
}

}  // namespace

void SensorLog::add(const SensorReading& reading) {
  if (reading.now_ns < from_ns_ || (!recent_.empty() && reading.now_ns <= recent_.back().now_ns))
    return;
  whole_.add(reading);
  recent_.push_back(reading);
  if (recent_.size() > most_ / 4) recent_.pop_front();
}

void SensorLog::begin_at(std::uint64_t ns) {
  const SensorLog earlier = std::exchange(*this, SensorLog(most_));
  from_ns_ = ns;
  for (const SensorReading& reading : earlier.all()) add(reading);
}

std::vector<SensorReading> SensorLog::all() const {
  std::vector<SensorReading> readings;
  for (const SensorReading& old : whole_.kept()) {
    if (old.now_ns < recent_.front().now_ns) readings.push_back(old);
  }
  readings.insert(readings.end(), recent_.begin(), recent_.end());
  return readings;
}

std::vector<SensorMove> SensorLog::moved(std::uint64_t onset_ns, std::uint64_t end_ns) const {
  const std::vector<SensorReading> readings = all();
  const auto last_by = [&](std::uint64_t ns) {
    const auto after = std::ranges::upper_bound(readings, ns, {}, &SensorReading::now_ns);
    return static_cast<std::size_t>(std::max<std::ptrdiff_t>(after - readings.begin() - 1, 0));
  };
  const std::size_t onset = last_by(onset_ns);
  if (onset == 0 || onset + 1 >= readings.size()) return {};
  const std::size_t first = std::min(last_by(minus_or_zero(onset_ns, kWindowNs)), onset - 1);
  const std::size_t last = std::max(last_by(std::min(end_ns, onset_ns + kWindowNs)), onset + 1);
  // The interval that holds the onset is of both sides, and so is left out when it can be.
  const std::size_t from = last > onset + 1 ? onset + 1 : onset;

  std::vector<SensorMove> moves;
  for (std::size_t place = 0; place < kSensorCount; ++place) {
    const auto sensor = static_cast<Sensor>(place);
    const auto before = figure_over(Readings(readings).subspan(first, onset - first + 1), sensor);
    const auto after = figure_over(Readings(readings).subspan(from, last - from + 1), sensor);
    if (!before || !after) continue;
    const SensorMove move{.sensor = sensor, .before = *before, .after = *after};
    if (has_moved(move)) moves.push_back(move);
  }
  std::ranges::stable_sort(
      moves, {}, [](const SensorMove& move) { return facts_of(move.sensor).advice == nullptr; });
  return moves;
}

std::optional<double> SensorLog::over(Sensor sensor, std::uint64_t from_ns,
                                      std::uint64_t until_ns) const {
  std::vector<SensorReading> readings = all();
  std::erase_if(readings, [&](const SensorReading& reading) {
    return reading.now_ns < from_ns || reading.now_ns > until_ns;
  });
  return figure_over(readings, sensor);
}

std::optional<Growth> SensorLog::growth(Sensor sensor) const {
  // A leak may have begun late, so ever shorter ends of the run are tried.
  std::optional<Growth> grown;
  for (Readings end = whole_.kept(); !grown && end.size() > 1; end = end.last(end.size() / 2))
    grown = growth_of(end, sensor);
  return grown;
}

bool SensorLog::could_show_growth() const { return whole_.kept().size() >= kFewestForGrowth; }

const SensorFacts& facts_of(Sensor sensor) {
  return kSensorFacts[static_cast<std::size_t>(sensor)];
}

const char* throttle_reason(double mask) {
  if ((throttle_bits(mask) & kThermal) != 0) return "thermal";
  return (throttle_bits(mask) & kPower) != 0 ? "power limit" : "hardware slowdown";
}

std::vector<SensorSample> as_samples(const std::vector<SensorReading>& readings) {
  std::vector<SensorSample> samples;
  std::optional<double> energy;
  for (std::size_t at = 1; at < readings.size(); ++at) {
    SensorSample& sample = samples.emplace_back();
    sample.time = to_seconds(readings[at].now_ns);
    for (std::size_t place = 0; place < kSensorCount; ++place) {
      const auto sensor = static_cast<Sensor>(place);
      auto value = figure_over(Readings(readings).subspan(at - 1, 2), sensor);
      if (value && sensor == Sensor::gpu_energy) {
        accumulate(energy, *value * (sample.time - to_seconds(readings[at - 1].now_ns)).count());
        value = energy;
      }
      if (value) sample.values[sensor_name(sensor)] = *value;
    }
  }
  return samples;
}

}  // namespace stepwatch::detail
