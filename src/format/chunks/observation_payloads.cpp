#include "format/chunks/observation_payloads.hpp"

#include <algorithm>
#include <cmath>

#include "base/text.hpp"
#include "format/encoding/values.hpp"

namespace stepwatch::detail {
namespace {

// Times are stored in microseconds, and the rest in thousandths, but for what is whole.
double stored_unit(Sensor sensor) {
  if (sensor == Sensor::gpu_energy || sensor == Sensor::gpu_power) return 1e-3;
  const bool is_time = sensor <= Sensor::throttled || sensor == Sensor::io_wait;
  return is_time ? 1e-6 : 1;
}

RawTrace read_trace_heading(ByteReader& in) {
  RawTrace trace;
  trace.reason = repair_utf8(in.text());
  trace.step = read_optional_count(in);
  return trace;
}

}  // namespace

std::string encode_readings(std::span<const SensorReading> readings) {
  ByteWriter out;
  out.number(readings.size());
  for (const SensorReading& reading : readings) {
    out.number(reading.now_ns);
    out.number(kSensorCount);
    for (std::size_t place = 0; place < kSensorCount; ++place) {
      const auto sensor = static_cast<Sensor>(place);
      std::optional<std::uint64_t> stored;
      if (const auto value = reading.get(sensor))
        stored = std::llround(std::min(*value / stored_unit(sensor), 0x1p62));
      write_optional_count(out, stored);
    }
  }
  return out.bytes();
}

std::vector<SensorReading> decode_readings(std::string_view payload) {
  ByteReader in(payload);
  std::vector<SensorReading> readings;
  for (std::size_t left = in.length(); left > 0; --left) {
    SensorReading reading;
    reading.now_ns = in.number();
    const std::size_t count = in.length();
    if (count < kSensorCount) throw Malformed("a reading lacks sensors");
    for (std::size_t place = 0; place < count; ++place) {
      const auto stored = read_optional_count(in);
      if (!stored || place >= kSensorCount) continue;
      const auto sensor = static_cast<Sensor>(place);
      reading.set(sensor, static_cast<double>(*stored) * stored_unit(sensor));
    }
    readings.push_back(reading);
  }
  return readings;
}

std::string encode_trace(const RawTrace& trace) {
  ByteWriter out;
  out.text(trace.reason);
  write_optional_count(out, trace.step);
  out.number(trace.steps.size());
  for (const TracedStep& step : trace.steps) {
    for (const std::uint64_t value : {step.index, step.start_ns, step.ns}) out.number(value);
    out.number((step.normal ? 1U : 0U) | (step.partial ? 2U : 0U));
  }
  out.number(trace.streams.size());
  for (const std::string& stream : trace.streams) out.text(stream);
  out.number(trace.calls.size());
  RecentCall before;
  for (const RecentCall& call : trace.calls) {
    out.number(call.path);
    out.number(static_cast<std::uint64_t>(call.kind));
    out.difference(call.thread, before.thread);
    out.difference(call.start_ns, before.start_ns);
    out.number(call.ns);
    before = call;
  }
  return out.bytes();
}

RawTrace decode_trace_heading(std::string_view payload) {
  ByteReader in(payload);
  return read_trace_heading(in);
}

RawTrace decode_trace(std::string_view payload, PathList& paths) {
  ByteReader in(payload);
  RawTrace trace = read_trace_heading(in);
  for (std::size_t left = in.length(); left > 0; --left) {
    TracedStep step{.index = in.number(), .start_ns = in.number(), .ns = in.number()};
    const std::uint64_t flags = in.number();
    step.normal = (flags & 1U) != 0;
    step.partial = (flags & 2U) != 0;
    trace.steps.push_back(step);
  }
  for (std::size_t left = in.length(); left > 0; --left)
    trace.streams.push_back(repair_utf8(in.text()));
  RecentCall call;
  for (std::size_t left = in.length(); left > 0; --left) {
    call.path = known_path(in.number(), paths);
    call.kind = static_cast<RecentCall::Kind>(in.number_below(3, "a kind of event"));
    call.thread = in.difference(call.thread);
    call.start_ns = in.difference(call.start_ns);
    call.ns = in.number();
    if (call.kind == RecentCall::Kind::device && call.thread >= trace.streams.size())
      throw Malformed("a stream is out of range");
    trace.calls.push_back(call);
  }
  return trace;
}

}  // namespace stepwatch::detail
