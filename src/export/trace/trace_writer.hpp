// The events of Chrome's trace format, written as they come.
#pragma once

#include <cstdint>
#include <functional>
#include <stepwatch/seconds.hpp>
#include <string>
#include <string_view>

#include "base/output_file.hpp"
#include "export/json/json_writer.hpp"

namespace stepwatch::detail {

// Whole, so that spans which meet or nest still do after an offset is added.
using TraceNs = std::int64_t;

TraceNs trace_ns(Seconds time);

using TraceArguments = std::function<void(JsonWriter&)>;

struct TraceSlice {
  std::string name;
  const char* category = "";
  TraceNs start = 0;
  TraceNs end = 0;
  TraceArguments arguments;
};

struct TraceTrack {
  std::uint64_t process = 0;
  std::uint64_t thread = 0;
};

class TraceWriter {
 public:
  // Processes are numbered from 1.
  TraceWriter(const std::string& path, std::uint64_t last_process);

  // Real ids are not used: those of different hosts can be the same.
  void name_process(std::uint64_t process, std::string_view name);
  TraceTrack add_track(std::uint64_t process, std::string_view name);

  // A track's slices must nest.
  void slice(const TraceTrack& track, const TraceSlice& slice);
  void instant(const TraceTrack& track, const TraceSlice& slice);
  // Those that need not. Slices with one id nest, and are begun and ended in the order of time.
  std::uint64_t new_async_id() noexcept { return ++async_ids_; }
  void begin_async(const TraceTrack& track, std::uint64_t id, const TraceSlice& slice);
  void end_async(const TraceTrack& track, std::uint64_t id, const TraceSlice& slice);
  // The track is called "`group` `name`".
  void counter(std::uint64_t process, std::string_view group, std::string_view name, TraceNs time,
               double value);

  void finish();

 private:
  void event(std::string_view phase, std::string_view name, const TraceTrack& track,
             const TraceArguments& fields);
  void slice_event(std::string_view phase, const TraceTrack& track, const TraceSlice& slice,
                   const TraceArguments& fields);
  void metadata(std::string_view name, const TraceTrack& track, const TraceArguments& arguments);

  OutputFile file_;
  std::uint64_t last_id_;  // a viewer takes a thread with its process's id for the main one
  bool has_events_ = false;
  std::uint64_t async_ids_ = 0;
};

}  // namespace stepwatch::detail
