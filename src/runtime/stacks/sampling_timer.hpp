// Sleeps between samples, on the thread that takes them.
#pragma once

#include <chrono>

#include "runtime/stacks/sample_schedule.hpp"

namespace stepwatch::detail {

Seconds thread_cpu_time() noexcept;

class SamplingTimer {
 public:
  // Asks the scheduler to wake the calling thread on time, even on a busy core. Otherwise it would
  // run when the program blocks, and see little else.
  SamplingTimer();

  // Gives the weight of the sample that is now due. `other_cost` is the CPU time that the samples
  // took on other threads since the last call. The `samplers` of a process share one budget.
  Seconds sleep(Seconds wanted, Seconds other_cost = {}, unsigned samplers = 1);
  [[nodiscard]] Seconds mean_interval() const { return schedule_.mean_interval(); }

 private:
  std::chrono::steady_clock::time_point woke_at_ = std::chrono::steady_clock::now();
  Seconds cpu_time_ = thread_cpu_time();
  SampleSchedule schedule_;
};

}  // namespace stepwatch::detail
