// Which rank the others wait for. In a collective all ranks' steps take equally long, so each
// step's times without that wait are compared.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "diagnosis/diagnosed_process.hpp"

namespace stepwatch::detail {

class StragglerDetector {
 public:
  // `attempt` counts the rank's restarts, and `first_step` the steps before this one's.
  void add(int rank, std::size_t attempt, std::uint64_t first_step, const StepFacts& facts);
  [[nodiscard]] std::vector<Finding> findings(DiagnosedProcesses processes) const;

  // One step of all ranks.
  struct StepOfAllRanks {
    std::uint32_t ranks = 0;
    int last = 0;  // the busiest
    float last_busy = 0;
    float last_wait = 0;
    float last_work = 0;
    float busy = 0;
    float wait = 0;
    float work = 0;
    bool has_wait = false;
  };

 private:
  static constexpr std::uint64_t kBlockSteps = 1024;
  struct Block {
    std::uint64_t first_step = 0;
    std::array<StepOfAllRanks, kBlockSteps> steps;
  };

  std::map<std::pair<std::size_t, std::uint64_t>, Block> blocks_;  // by attempt and place
};

}  // namespace stepwatch::detail
