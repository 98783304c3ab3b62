// SENS: readings of the host's and the GPU's sensors.
#include <algorithm>
#include <cmath>
#include <memory>

#include "format/chunks/table.hpp"
#include "format/encoding/bytes.hpp"

namespace stepwatch::detail {
namespace {

// Times are stored in microseconds, and the rest in thousandths, but for what is whole.
double stored_unit(Sensor sensor) {
  if (sensor == Sensor::gpu_energy || sensor == Sensor::gpu_power || sensor == Sensor::gpu_busy)
    return 1e-3;
  const bool is_time = sensor <= Sensor::throttled || sensor == Sensor::io_wait;
  return is_time ? 1e-6 : 1;
}

Payloads encode_readings(std::span<const SensorReading> readings) {
  ByteWriter out;
  out.number(readings.size());
  for (const SensorReading& reading : readings) {
    out.number(reading.now_ns);
    out.number(kSensorCount);
    for (std::size_t place = 0; place < kSensorCount; ++place) {
      const auto sensor = static_cast<Sensor>(place);
      const std::optional<double> value = reading.get(sensor);
      out.number(value ? std::llround(std::min(*value / stored_unit(sensor), 0x1p62)) + 1 : 0);
    }
  }
  return {out.bytes()};
}

// A reading has as many values as its writer had sensors, whatever kSensorCount is here. Those of
// a later release are skipped, and those that an earlier one lacked are absent.
std::vector<SensorReading> decode_readings(std::string_view payload) {
  ByteReader in(payload);
  std::vector<SensorReading> readings;
  for (std::size_t left = in.length(); left > 0; --left) {
    SensorReading& reading = readings.emplace_back();
    reading.now_ns = in.number();
    for (std::size_t place = 0, count = in.length(); place < count; ++place) {
      const std::uint64_t stored = in.number();
      if (stored == 0 || place >= kSensorCount) continue;
      const auto sensor = static_cast<Sensor>(place);
      reading.set(sensor, static_cast<double>(stored - 1) * stored_unit(sensor));
    }
  }
  return readings;
}

Payloads write_readings(const Flush& flush, WriteHistory& /*history*/) {
  const std::vector<SensorReading>& readings = flush.delta.observed.readings;
  return readings.empty() ? Payloads() : encode_readings(readings);
}

void read_readings(std::string_view payload, RunFile& /*file*/, const RunVisitor& visit) {
  if (visit.reading) std::ranges::for_each(decode_readings(payload), visit.reading);
}

KeepThinned::Thinner thin_readings(std::uint64_t max_file_bytes) {
  const auto readings = std::make_shared<ThinnedReadings>(
      std::clamp<std::uint64_t>(max_file_bytes / 1024, 16, 16384));
  const auto add = [readings](std::string_view payload, PathList& /*paths*/) {
    for (const SensorReading& reading : decode_readings(payload)) readings->add(reading);
  };
  return {add, [readings] { return encode_readings(readings->kept()); }};
}

}  // namespace

constexpr ChunkKind kSensorsChunk{"SENS", write_readings, read_readings,
                                  KeepThinned{thin_readings}};

}  // namespace stepwatch::detail
