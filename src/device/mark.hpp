// An event that a recorder put on a stream, and what it stands for.
#pragma once

#include <cstdint>
#include <stepwatch/detail/cpu.hpp>
#include <stepwatch/stream.hpp>

#include "data/paths.hpp"

namespace stepwatch::detail {

struct Mark {
  enum class Kind : std::uint8_t { section_begin, section_end, tracked, stretch_end };

  Kind kind = Kind::section_begin;
  bool moves_data = false;  // its section is of input or communication
  PathId path = kRootPath;  // its section; or else the one that was open
  std::uint32_t stream = 0;
  std::uint32_t origin = 0;  // 0 without a time; it changes when the stream's clock starts again
  std::uint64_t serial = 0;  // on its thread: the stretch in the high half, and its place in that

  // The device passed it between `not_before` and `seen`, which are of the host's clock.
  Ticks recorded = 0;
  Ticks not_before = 0;
  Ticks seen = 0;
  double device_s = 0;  // since the origin
};

class ThreadTimeline;

// With what its queue needs to know.
struct QueuedMark {
  Mark mark;
  EventBackend::Event event = nullptr;  // null at the end of a section that gets no time
  ThreadTimeline* timeline = nullptr;
  std::uint64_t step_token = 0;
  std::uint32_t section = 0;  // the same for its two marks
  std::uint32_t thread = 0;
  bool shares_event = false;  // with the mark before it, and so has none
  bool has_details = false;
  bool is_pending_section = false;
};

}  // namespace stepwatch::detail
