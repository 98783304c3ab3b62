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
  // Every step is judged; true when a slowdown begins. Those that are no spikes are then included,
  // in order.
  bool judge(const StepFacts& facts);
  void include(const StepRow& row, const StepFacts& facts);
  void cite(const SensorLog& sensors, std::uint64_t now_ns);

  [[nodiscard]] std::vector<Slowdown> slowdowns() const;
  // The innermost that goes on, or else the last. Null when there has been none.
  [[nodiscard]] const Shift* latest() const;
  // With that of the slowdowns that were too many to keep.
  [[nodiscard]] double lost_seconds() const;
  [[nodiscard]] bool is_normal() const { return !test_.is_slow() && test_.is_level(); }
  // The sum of some recent steps that are like the present ones.
  [[nodiscard]] const StepRow& usual() const;

 private:
  [[nodiscard]] bool has_its_measure(const StepFacts& facts);
  [[nodiscard]] bool is_slower_still() const { return further_ && further_->test_.is_slow(); }
  bool judge_further(const StepFacts& facts);
  void end_further();
  void file_undecided_steps();
  void make_room();
  void begin_slowdown();

  // While a slowdown lasts, another watch takes its level for normal. Or one lasting slowdown would
  // hide all later ones.
  std::unique_ptr<SlowdownTracker> further_;
  int depth_ = 0;
  std::uint64_t steps_of_other_measure_ = 0;
  ChangePointDetector test_;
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
