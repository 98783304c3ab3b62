// Tokens a second and MFU for a loop of your own, with no recorder:
//
//   stepwatch::Throughput meter(flops_per_step, tokens_per_step, 989.5e12);
//   for (;;) { train(); if (const auto tick = meter.tick()) log(*tick->mfu_avg); }
//
// Bad input throws std::invalid_argument, naming the argument.
#pragma once

#include <stepwatch/detail/api.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <stepwatch/manual_clock.hpp>
#include <stepwatch/seconds.hpp>

namespace stepwatch {

// 6 x parameters x tokens / time / peak. A quick estimate: `Model` counts properly.
STEPWATCH_API double mfu(double n_params, double tokens, Seconds time, double peak_flops);

// 6 x parameters + 12 x layers x d_model x seq_len, for training.
STEPWATCH_API double flops_per_token(double n_params, double n_layers, double d_model,
                                     double seq_len);

struct ThroughputOptions {
  std::int64_t window = 50;  // the steps in the average
  std::int64_t warmup = 10;  // the first steps, which it leaves out
  std::optional<ManualClock> clock{};
};

// A step's own work, in place of the usual. Tokens alone scale the usual FLOPs.
struct TickWork {
  std::optional<double> tokens{};
  std::optional<double> flops{};
};

// A rate is absent when its work or the peak is, or when no time passed.
struct Tick {
  Seconds dt{};
  Seconds dt_avg{};
  std::optional<double> tokens_per_s;
  std::optional<double> tokens_per_s_avg;
  std::optional<double> tflops;
  std::optional<double> tflops_avg;
  std::optional<double> mfu;
  std::optional<double> mfu_avg;
};

// For one thread at a time.
class STEPWATCH_API Throughput {
 public:
  // Leaves its own lifetime out of the step. Pauses may nest.
  class [[nodiscard]] Pause {
   public:
    explicit Pause(Throughput& meter) : meter_(meter) { meter_.pause(); }
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;
    Pause(Pause&&) = delete;
    Pause& operator=(Pause&&) = delete;
    ~Pause() { meter_.resume(); }

   private:
    Throughput& meter_;
  };

  Throughput(std::optional<double> flops_per_step, std::optional<double> tokens_per_step,
             std::optional<double> peak_flops, const ThroughputOptions& options = {});
  Throughput(const Throughput&) = delete;
  Throughput& operator=(const Throughput&) = delete;
  Throughput(Throughput&& other) noexcept;
  Throughput& operator=(Throughput&& other) noexcept;
  ~Throughput();

  // Ends a step. The first call only starts the clock. Until the average has a step, it is this
  // one.
  std::optional<Tick> tick(const TickWork& work = {});

  // For evaluation and checkpoints. A resume with no pause does nothing.
  void pause() noexcept;
  void resume() noexcept;
  Pause paused() { return Pause(*this); }

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace stepwatch
