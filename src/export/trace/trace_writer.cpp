#include "export/trace/trace_writer.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/text.hpp"

namespace stepwatch::detail {
namespace {

double in_microseconds(TraceNs time) { return static_cast<double>(time) / 1000; }

// Perfetto takes the quote after an escaped backslash for an escaped one, and refuses the trace.
std::string with_last_backslashes_coded(std::string json) {
  for (std::size_t at = json.find('\\'); at != std::string::npos; at = json.find('\\', at + 2)) {
    if (json[at + 1] == '\\' && json[at + 2] == '"') json.replace(at + 1, 1, "u005c");
  }
  return json;
}

void write_async_id(JsonWriter& json, std::uint64_t id) {
  json.key("id2").object([&] { json.field("local", std::to_string(id)); });
}

}  // namespace

TraceNs trace_ns(Seconds time) {
  constexpr double kFarthestNs = 0x1p60;  // so that the sum of a few cannot overflow
  return std::llround(std::clamp(time.count() * 1e9, -kFarthestNs, kFarthestNs));
}

TraceWriter::TraceWriter(const std::string& path, std::uint64_t last_process)
    : file_(path), last_id_(last_process) {
  file_.append("{\"traceEvents\": [");
}

void TraceWriter::event(std::string_view phase, std::string_view name, const TraceTrack& track,
                        const TraceArguments& fields) {
  JsonWriter json(JsonWriter::Alphabet::utf8);  // Perfetto shows a \u escape as it is written
  json.object([&] {
    json.field("ph", phase);
    json.field("name", printable(name));
    json.field("pid", track.process);
    if (track.thread != 0) json.field("tid", track.thread);
    fields(json);
  });
  file_.append(std::exchange(has_events_, true) ? ",\n" : "\n");
  file_.append(with_last_backslashes_coded(json.text()));
}

void TraceWriter::metadata(std::string_view name, const TraceTrack& track,
                           const TraceArguments& arguments) {
  event("M", name, track,
        [&](JsonWriter& json) { json.key("args").object([&] { arguments(json); }); });
}

void TraceWriter::name_process(std::uint64_t process, std::string_view name) {
  const TraceTrack whole{.process = process};
  metadata("process_name", whole, [&](JsonWriter& json) { json.field("name", printable(name)); });
  metadata("process_sort_index", whole,
           [&](JsonWriter& json) { json.field("sort_index", process); });
}

TraceTrack TraceWriter::add_track(std::uint64_t process, std::string_view name) {
  const TraceTrack track{.process = process, .thread = ++last_id_};
  metadata("thread_name", track, [&](JsonWriter& json) { json.field("name", printable(name)); });
  return track;
}

void TraceWriter::slice_event(std::string_view phase, const TraceTrack& track,
                              const TraceSlice& slice, const TraceArguments& fields) {
  event(phase, slice.name, track, [&](JsonWriter& json) {
    json.field("cat", slice.category);
    json.field("ts", in_microseconds(phase == "e" ? slice.end : slice.start));
    fields(json);
    if (phase != "e") json.key("args").object([&] { slice.arguments(json); });
  });
}

void TraceWriter::slice(const TraceTrack& track, const TraceSlice& slice) {
  slice_event("X", track, slice, [&](JsonWriter& json) {
    json.field("dur", in_microseconds(slice.end - slice.start));
  });
}

void TraceWriter::instant(const TraceTrack& track, const TraceSlice& slice) {
  slice_event("i", track, slice, [](JsonWriter& json) { json.field("s", "t"); });
}

void TraceWriter::begin_async(const TraceTrack& track, std::uint64_t id, const TraceSlice& slice) {
  slice_event("b", track, slice, [&](JsonWriter& json) { write_async_id(json, id); });
}

void TraceWriter::end_async(const TraceTrack& track, std::uint64_t id, const TraceSlice& slice) {
  slice_event("e", track, slice, [&](JsonWriter& json) { write_async_id(json, id); });
}

void TraceWriter::counter(std::uint64_t process, std::string_view group, std::string_view name,
                          TraceNs time, double value) {
  if (!std::isfinite(value)) return;
  event("C", group, {.process = process}, [&](JsonWriter& json) {
    json.field("ts", in_microseconds(time));
    json.key("args").object([&] { json.field(printable(name), value); });
  });
}

void TraceWriter::finish() {
  file_.append("\n]}\n");
  file_.commit();
}

}  // namespace stepwatch::detail
