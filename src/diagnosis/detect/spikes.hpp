// One process's outlying steps, grouped by the section that caused them.
#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "diagnosis/explain/attribution.hpp"
#include "diagnosis/step_facts.hpp"

namespace stepwatch::detail {

// The time of a usual step just now. It follows a change of level, and no outlier.
class UsualStep {
 public:
  [[nodiscard]] bool is_outlier(const StepFacts& facts) const;
  void add(const StepFacts& facts);
  // After stalls in a row, so that they come to be a slowdown.
  void lengthen() { seconds_ *= 2; }
  void start_over() { steps_ = 0; }

  [[nodiscard]] double seconds() const { return seconds_; }
  // By how much it took longer than its work explains.
  [[nodiscard]] double excess_of(const StepFacts& facts) const;

 private:
  double steps_ = 0;
  double seconds_ = 0;
  double work_ = 0;
  double deviation_ = 0;  // mean and absolute, in seconds
};

// The usual number of steps between its spikes, if they are regular.
std::optional<std::uint64_t> period_of(const SpikeGroup& group);

class SpikeGroups {
 public:
  // Gives the number of spikes in its group.
  std::uint64_t add(const StepFacts& facts, const UsualStep& usual, const Attribution& cause);

  [[nodiscard]] const std::map<Path, SpikeGroup>& groups() const { return groups_; }
  // Without those that are an evaluation, a checkpoint or a compilation.
  [[nodiscard]] double lost_seconds() const;

 private:
  std::map<Path, SpikeGroup> groups_;
};

}  // namespace stepwatch::detail
