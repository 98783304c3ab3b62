// Which sections account for the difference between two sets of steps.
#pragma once

#include <map>
#include <optional>
#include <stepwatch/steps.hpp>
#include <string>
#include <vector>

#include "data/incidents.hpp"
#include "data/steps/stage.hpp"
#include "data/steps/step_rows.hpp"

namespace stepwatch::detail {

// On a slower core everything grows, and one section can grow over twice as fast as another.
inline constexpr double kOutgrowth = 3;

// Where a path names what time went to, an empty one is unattributed time, and an empty name
// followed by a place is a gap, which is a part of that. No section's name is empty.
inline Path gap_path(const std::string& place) { return {"", place}; }
inline bool is_gap(const Path& path) { return path.size() == 2 && path.front().empty(); }
inline Path outermost(const Path& path) {
  return path.empty() || is_gap(path) ? path : Path{path.front()};
}
inline std::optional<Path> if_section(const Path& path) {
  return path.empty() || is_gap(path) ? std::nullopt : std::optional(path);
}

// Seconds in one step, by path. A stage inside another section is lifted out of it to the top, so
// that a collective's wait or a pause for garbage is not blamed on what it interrupted.
class MeanStep {
 public:
  struct Part {
    double seconds = 0;
    Path section;  // where most of it ran; empty for what is unattributed
    Stage stage = Stage::other;
  };
  using Parts = std::map<Path, Part>;

  MeanStep() = default;
  MeanStep(const StepRow& sum, const PathList& paths);

  // Adds `weight` times the other's times and work.
  void add(const MeanStep& other, double weight);
  // Takes up to that many seconds out of the wait in collectives, and out of the step.
  void shorten_wait(double by);
  [[nodiscard]] double seconds_in(Stage stage) const;
  [[nodiscard]] double seconds_beside() const;
  [[nodiscard]] double unattributed() const { return parts.at({}).seconds; }
  // Without the side tasks.
  [[nodiscard]] double own_seconds() const;
  // Of that stage; or the section inside it that has most of its time.
  [[nodiscard]] const Part* largest(Stage stage) const;

  double seconds = 0;
  double work = 0;
  Parts parts;
  Parts device;  // only for steps that are not on its timeline, whose parts say little of it
  Parts beside;  // on its timeline: the collectives on a side stream, which are no part of a step
};

struct Attribution {
  std::vector<SectionRise> changes;  // the sections that rose most, first
  double rise = 0;                   // in seconds a step
  bool on_device = false;
  // The first change stands out. If everything rose alike, the largest section does not.
  bool singled_out = false;

  [[nodiscard]] std::optional<Path> section() const;
  [[nodiscard]] bool singles_out(Stage stage) const {
    return singled_out && changes.front().stage == stage;
  }
};

struct AttributionOptions {
  double scale = 1;  // the work after, over that before
  bool with_side_tasks = false;
  bool with_communication = true;
};

Attribution attribute(const MeanStep& before, const MeanStep& after,
                      const AttributionOptions& options);

}  // namespace stepwatch::detail
