// Times batches of calls on a stream.
#pragma once

#include <chrono>
#include <stepwatch/event_timer.hpp>

#include "bench/plan.hpp"

namespace stepwatch::detail {

// A function that has been warmed up, and its samples so far.
struct Sampled {
  const Repeater& repeat;
  std::uint64_t batch = 1;
  Seconds rough_time{};       // of one call, from the warm-up
  std::vector<double> times;  // seconds a call
};

class Sampler {
 public:
  // Throws an Error if the stream cannot be timed, or cannot be made cold when the plan asks.
  explicit Sampler(const SamplingPlan& plan);

  // Also chooses the batch.
  Sampled warm_up(const Repeater& repeat);
  void sample(Sampled& sampled);
  void call_unsampled(const Sampled& sampled) { time(sampled.repeat, 1); }

  // With the conditions, and a finding if the samples are too short for the timer.
  [[nodiscard]] BenchNotes notes(const Sampled& sampled) const;

  void restart_clock();
  // Since the restart, with the flushes and the waits.
  [[nodiscard]] Seconds spent() const;

 private:
  Seconds time(const Repeater& repeat, std::uint64_t calls);
  Seconds time_nothing();
  void evict_cache() const;

  const SamplingPlan& plan_;
  EventTimer timer_;
  std::chrono::steady_clock::time_point started_;
  Seconds timed_{};
  Seconds empty_interval_{};
};

BenchStats to_stats(std::string label, const Sampled& sampled, BenchNotes notes);

}  // namespace stepwatch::detail
