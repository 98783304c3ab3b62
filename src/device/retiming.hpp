// Puts a stretch of a thread's time on the device's timeline.
//
// Between two marks, the host first runs behind a backlog, which costs nothing. Once the device has
// caught up, the host's time is *exposed*, and counts for the sections that it is in. The time by
// which the device reaches the second mark after that counts for the section that launched it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "data/steps/step_rows.hpp"
#include "device/mark.hpp"

namespace stepwatch::detail {

// All times are nanoseconds of the host's clock.
struct HostCall {
  PathId path = kRootPath;  // a section or a gap
  std::int64_t start = 0;
  std::int64_t end = 0;
};

struct PassedMark {
  Mark::Kind kind = Mark::Kind::section_begin;
  PathId path = kRootPath;
  std::int64_t recorded = 0;
  std::int64_t passed = 0;
};

struct TimedStretch {
  const StepRow& row;  // as the host saw it
  std::int64_t start = 0;
  std::int64_t end = 0;
  std::int64_t device_start = 0;  // when the device had finished all earlier work
  std::span<const HostCall> calls;
  std::span<const PassedMark> marks;
  std::span<const PassedMark> moved_beside;  // the latest ends of sections on the other streams
};

class Retimer {
 public:
  // `untimed` is the gap for device work that no section is round.
  Retimer(const PathList& paths, PathId untimed) : paths_(paths), untimed_(untimed) {}

  // Without a section or a backlog, the device may have no part in it at all.
  [[nodiscard]] bool shows_device_work(const TimedStretch& stretch) const;
  // For each such stretch in turn.
  StepRow retime(const TimedStretch& stretch);
  [[nodiscard]] std::uint64_t rollout_ns(const StepRow& row) const;
  // Some marks were left out, so a section that began may never be seen to end.
  void forget_open_sections() { open_.clear(); }

 private:
  // Exposed time, and the parts of it in which the device had no work, or none to spare.
  struct Exposure {
    std::int64_t all = 0;
    std::int64_t idle = 0;
    std::int64_t launching = 0;

    void operator+=(const Exposure& other) {
      all += other.all;
      idle += other.idle;
      launching += other.launching;
    }
    void operator-=(const Exposure& other) { *this += {-other.all, -other.idle, -other.launching}; }
    [[nodiscard]] Exposure times(double factor) const;
  };
  // From one mark to the next.
  struct Segment {
    std::int64_t start = 0;
    std::int64_t end = 0;
    std::int64_t device_start = 0;
    std::int64_t device_end = 0;
    std::int64_t launches_from = 0;  // before it the host launches nothing
    Exposure before;
    PathId launched_in = kRootPath;
    bool moves_data = false;
    bool is_launching = false;

    [[nodiscard]] Exposure exposure_until(std::int64_t moment) const {
      const std::int64_t ns = std::max<std::int64_t>(moment - exposed_from(), 0);
      const std::int64_t idle = std::min(ns, launches_from - exposed_from());
      return {.all = before.all + ns,
              .idle = before.idle + idle,
              .launching = before.launching + (is_launching ? ns - idle : 0)};
    }
    [[nodiscard]] std::int64_t exposed_from() const { return std::min(device_start, end); }
    [[nodiscard]] std::int64_t backlog_at_end() const { return device_end - end; }
    [[nodiscard]] std::int64_t behind() const { return device_end - std::max(device_start, end); }
  };
  struct Meaning {
    bool is_input = false;  // and inside no other input
    bool moves_data = false;
    bool is_rollout = false;
    bool computes = false;  // by its name it launches work, whether or not that is timed
    bool is_evaluation = false;
  };
  struct Sums {
    bool is_used = false;
    bool is_timed = false;  // it or a section inside it has marks
    Share host;
    std::int64_t placed = 0;  // of the host's time, by its calls
    Exposure exposure;
    std::int64_t behind = 0;
    Exposure of_children;
    std::int64_t unplaced_in_children = 0;
  };

  void cut_into_segments(const TimedStretch& stretch);
  void classify_segments(const TimedStretch& stretch, DeviceTimeline& timeline);
  void place_calls(const TimedStretch& stretch);
  void share_out_unplaced_time();
  void count_input_as_idle();
  void credit_backlogs(const TimedStretch& stretch, DeviceTimeline& timeline);
  void note_drain(const Segment& segment, const TimedStretch& stretch, DeviceTimeline& timeline);
  void fill(StepRow& row);

  [[nodiscard]] std::size_t segment_at(std::int64_t moment);
  [[nodiscard]] Exposure exposure_until(std::int64_t moment);
  [[nodiscard]] bool is_gap(PathId path) const { return paths_[path].kind == PathKind::gap; }
  Sums& sums_of(PathId path);
  void learn_new_paths();

  const PathList& paths_;
  PathId untimed_;
  std::vector<PathId> open_;  // device sections, which may go on into the next stretch
  std::vector<Meaning> meanings_;
  std::vector<Segment> segments_;
  std::size_t last_found_ = 0;
  std::vector<Sums> sums_;  // by path
  std::vector<PathId> used_;
};

}  // namespace stepwatch::detail
