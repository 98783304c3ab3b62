#include "format/chunks/incidents.hpp"

#include <algorithm>
#include <cmath>

#include "base/text.hpp"
#include "format/encoding/values.hpp"

namespace stepwatch::detail {
namespace {

// The fields of each type in the file's order, for a writer or a reader.
void list_fields(auto& io, Slowdown& slowdown) {
  LevelShift& shift = slowdown.shift;
  std::uint64_t kind = (shift.creeping ? 1 : 0) + (2 * static_cast<std::uint64_t>(slowdown.scope));
  io(shift.onset, shift.end, shift.ratio, shift.latest_ratio, kind, slowdown.before,
     slowdown.during, slowdown.own_seconds, slowdown.onset_ns, slowdown.moved);
  if (kind / 2 > static_cast<std::uint64_t>(SlowdownScope::rest))
    throw Malformed("a slowdown's kind is unknown");
  shift.creeping = kind % 2 == 1;
  slowdown.scope = static_cast<SlowdownScope>(kind / 2);
}
void list_fields(auto& io, SensorMove& move) { io(move.sensor, move.before, move.after); }
void list_fields(auto& io, std::pair<Path, SpikeGroup>& entry) {
  auto& [key, group] = entry;
  io(key, group.cause.section, group.cause.stage, group.singled_out, group.count, group.first,
     group.worst, group.worst_seconds, group.usual_seconds, group.lost_seconds, group.latest);
}
void list_fields(auto& io, Stall& stall) {
  io(stall.step, stall.seconds, stall.usual_seconds, stall.frozen, stall.section,
     stall.section_seconds);
}

struct IncidentLists {
  Incidents rest;
  std::vector<std::pair<Path, SpikeGroup>> spikes;
};
void list_fields(auto& io, IncidentLists& all) {
  Incidents& rest = all.rest;
  io(rest.warmup_steps, rest.warmup_seconds, rest.slow_seconds, rest.stalled_seconds,
     rest.ended_stalls, rest.slowdowns, all.spikes, rest.stalls);
}

template <class Value>
concept IsList = requires(Value list) { list.emplace_back(); };

class IncidentWriter {
 public:
  void operator()(auto&... values) { (put(values), ...); }

  ByteWriter out;

 private:
  void put(double value) { out.real(value); }
  void put(std::string& text) { out.text(text); }
  void put(StepRow& row) { write_row(out, row, {}); }
  template <class Value>
  void put(std::optional<Value>& value) {
    out.number(value ? 1 : 0);
    if (value) put(*value);
  }
  template <class Value>
  void put(Value& value) {
    if constexpr (std::is_scalar_v<Value>) {
      out.number(static_cast<std::uint64_t>(value));
    } else if constexpr (IsList<Value>) {
      out.number(value.size());
      for (auto& item : value) put(item);
    } else {
      list_fields(*this, value);
    }
  }
};

class IncidentReader {
 public:
  IncidentReader(std::string_view payload, PathList& paths) : in_(payload), paths_(paths) {}

  void operator()(auto&... values) { (get(values), ...); }
  void get_tail(StepRow& row) { read_row_tail(in_, paths_, row); }

 private:
  void get(std::uint64_t& value) { value = in_.number(); }
  void get(bool& value) { value = in_.number() != 0; }
  void get(double& value) {
    value = in_.real();
    if (!std::isfinite(value)) throw Malformed("a figure is not finite");
  }
  void get(std::string& text) { text = repair_utf8(in_.text()); }
  void get(Sensor& sensor) {
    sensor = static_cast<Sensor>(in_.number_below(kSensorCount, "a sensor"));
  }
  void get(Stage& stage) { stage = static_cast<Stage>(in_.number_below(kStageCount, "a stage")); }
  void get(StepRow& row) { read_next_row(in_, paths_, row); }
  template <class Value>
  void get(std::optional<Value>& value) {
    if (in_.number() != 0) get(value.emplace());
  }
  template <class Value>
  void get(Value& value) {
    if constexpr (IsList<Value>) {
      for (std::size_t left = in_.length(); left > 0; --left) get(value.emplace_back());
    } else {
      list_fields(*this, value);
    }
  }

  ByteReader in_;
  PathList& paths_;
};

}  // namespace

std::string encode_incidents(const Incidents& incidents) {
  IncidentLists all{.rest = incidents,
                    .spikes = {incidents.spikes.begin(), incidents.spikes.end()}};
  std::erase_if(all.rest.stalls, [](const Stall& stall) { return !stall.ended; });
  IncidentWriter writer;
  writer(all);
  for (const Slowdown& slowdown : incidents.slowdowns) {
    for (const StepRow* row : {&slowdown.before, &slowdown.during})
      write_row_tail(writer.out, *row);
  }
  return writer.out.bytes();
}

Incidents decode_incidents(std::string_view payload, PathList& paths) {
  IncidentLists all;
  IncidentReader reader(payload, paths);
  reader(all);
  for (Slowdown& slowdown : all.rest.slowdowns) {
    for (StepRow* row : {&slowdown.before, &slowdown.during}) reader.get_tail(*row);
  }
  for (auto& entry : all.spikes) {
    if (entry.second.latest.empty()) throw Malformed("a group has no spike");
    all.rest.spikes.insert(std::move(entry));
  }
  for (Stall& stall : all.rest.stalls) stall.ended = stall.certain = true;
  return std::move(all.rest);
}

}  // namespace stepwatch::detail
