// One process's slowdowns, each with the steps before it and in it.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "analysis/sensor_log.hpp"
#include "analysis/shift_test.hpp"
#include "analysis/step_facts.hpp"

namespace stepwatch::detail {

// The stages whose rise an episode stands for.
enum class Scope : std::uint8_t { whole, input, rest };

struct Episode {
  Shift shift;
  Scope scope = Scope::whole;
  StepRow before;
  StepRow during;
  double own_seconds = 0;  // of the steps during it
  std::uint64_t onset_ns = 0;
  std::optional<std::vector<SensorMove>> moved;  // once the sensors' window has passed

  [[nodiscard]] std::uint64_t end_ns() const { return during.start_ns + during.total_ns; }
  [[nodiscard]] double lost_seconds() const;
};

class SlowdownWatch {
 public:
  // Every step is judged; true when an episode begins. Those that are no spikes are then included,
  // in order.
  bool judge(const StepFacts& facts);
  void include(const StepRow& row, const StepFacts& facts);
  void cite(const SensorLog& sensors, std::uint64_t now_ns);

  [[nodiscard]] std::vector<Episode> episodes() const;
  // The innermost that goes on, or else the last. Null when there has been none.
  [[nodiscard]] const Shift* latest() const;
  // With that of the episodes that were too many to keep.
  [[nodiscard]] double lost_seconds() const;
  [[nodiscard]] bool is_normal() const { return !test_.is_slow() && test_.is_settled(); }
  // The sum of some recent steps that are like the present ones.
  [[nodiscard]] const StepRow& usual() const;

 private:
  [[nodiscard]] bool has_its_measure(const StepFacts& facts);
  [[nodiscard]] bool is_slower_still() const { return further_ && further_->test_.is_slow(); }
  bool judge_further(const StepFacts& facts);
  void end_further();
  void settle();
  void make_room();
  void begin_episode();

  // While an episode lasts, another watch takes its level for normal. Or one lasting slowdown would
  // hide all later ones.
  std::unique_ptr<SlowdownWatch> further_;
  int depth_ = 0;
  std::uint64_t steps_of_other_measure_ = 0;
  ShiftTest test_;
  std::optional<Measure> measure_;
  StepRow unsettled_;  // they may be the start or the end of an episode
  double unsettled_seconds_ = 0;
  StepRow block_;
  StepRow last_block_;
  StepRow first_blocks_;  // what a creep is measured from
  std::vector<Episode> episodes_;
  double forgotten_loss_ = 0;
};

}  // namespace stepwatch::detail
