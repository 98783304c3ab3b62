// One process's slowdowns, each with the steps before it and in it.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "diagnosis/detect/change_point.hpp"
#include "diagnosis/sensor_log.hpp"
#include "diagnosis/step_facts.hpp"

namespace stepwatch::detail {

class SlowdownTracker {
 public:
  // For every step; true when a slowdown begins.
  bool check_step(const StepFacts& facts);
  // Then, in order, for those that are no spikes.
  void add_to_means(const StepRow& row, const StepFacts& facts);
  // For each slowdown whose sensors' window has passed.
  void note_sensor_moves(const SensorLog& sensors, std::uint64_t now_ns);

  [[nodiscard]] std::vector<Slowdown> slowdowns() const;
  // The innermost that goes on, or else the last. Null when there has been none.
  [[nodiscard]] const LevelShift* latest() const;
  // With that of the slowdowns that were too many to keep.
  [[nodiscard]] double lost_seconds() const;
  [[nodiscard]] bool is_normal() const {
    return !change_points_.is_slow() && change_points_.is_level();
  }
  // The sum of some recent steps that are like the present ones.
  [[nodiscard]] const StepRow& usual() const;

 private:
  [[nodiscard]] bool has_its_measure(const StepFacts& facts);
  [[nodiscard]] bool is_slower_still() const {
    return nested_ && nested_->change_points_.is_slow();
  }
  bool check_nested(const StepFacts& facts);
  void end_nested();
  void assign_undecided_steps();
  void make_room();
  void begin_slowdown();

  // While a slowdown lasts, another tracker takes its level for normal. Or one lasting slowdown
  // would hide all later ones.
  std::unique_ptr<SlowdownTracker> nested_;
  int depth_ = 0;
  std::uint64_t steps_of_other_measure_ = 0;
  ChangePointDetector change_points_;
  std::optional<Measure> measure_;
  StepRow undecided_;  // they may be the start or the end of a slowdown
  double undecided_seconds_ = 0;
  StepRow block_;
  StepRow last_block_;
  StepRow first_blocks_;  // what a creep is measured from
  std::vector<Slowdown> slowdowns_;
  double forgotten_loss_ = 0;
};

}  // namespace stepwatch::detail
