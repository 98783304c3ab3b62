#include <chrono>
#include <stepwatch/throughput.hpp>
#include <utility>

#include "base/environment.hpp"
#include "base/sums.hpp"
#include "data/require.hpp"
#include "model/moving_sum.hpp"

namespace stepwatch {

struct Throughput::State {
  State(TickWork usual_work, std::optional<double> peak, const ThroughputOptions& options)
      : usual(usual_work),
        peak_flops(peak),
        clock(options.clock),
        warmup_left(options.warmup),
        ns(static_cast<std::size_t>(options.window)),
        tokens(static_cast<std::size_t>(options.window)),
        flops(static_cast<std::size_t>(options.window)) {}

  [[nodiscard]] std::chrono::nanoseconds now() const noexcept {
    return clock ? clock->now() : std::chrono::steady_clock::now().time_since_epoch();
  }

  // A clock that stands still during pauses.
  [[nodiscard]] std::chrono::nanoseconds running_time() const noexcept {
    return (pauses > 0 ? paused_at : now()) - time_paused;
  }

  [[nodiscard]] TickWork completed(const TickWork& given) const {
    TickWork work{.tokens = given.tokens ? given.tokens : usual.tokens,
                  .flops = given.flops ? given.flops : usual.flops};
    if (given.tokens && !given.flops && usual.flops && usual.tokens && *usual.tokens > 0)
      work.flops = *usual.flops * (*given.tokens / *usual.tokens);
    return work;
  }

  void warn_if_over_peak(std::optional<double> share) {
    if (share <= 1 || std::exchange(warned, true)) return;
    detail::warn(
        "Throughput's average MFU is over 100%. Check the FLOPs, that peak_flops is in FLOP/s and "
        "of all devices, and that a step's time includes the device's");
  }

  const TickWork usual;
  const std::optional<double> peak_flops;
  const std::optional<ManualClock> clock;
  std::int64_t warmup_left;
  detail::MovingSum ns;
  detail::MovingRate tokens;
  detail::MovingRate flops;
  std::optional<std::chrono::nanoseconds> last_tick;
  std::uint64_t pauses = 0;
  std::chrono::nanoseconds paused_at{};
  std::chrono::nanoseconds time_paused{};
  bool warned = false;
};

Throughput::Throughput(std::optional<double> flops_per_step, std::optional<double> tokens_per_step,
                       std::optional<double> peak_flops, const ThroughputOptions& options) {
  detail::require_amount("flops_per_step", flops_per_step);
  detail::require_amount("tokens_per_step", tokens_per_step);
  detail::require_positive("peak_flops", peak_flops);
  constexpr std::int64_t kMaxTicks = 1'000'000'000;
  detail::require_between("window", options.window, 1, kMaxTicks);
  detail::require_between("warmup", options.warmup, 0, kMaxTicks);
  state_ = std::make_unique<State>(TickWork{.tokens = tokens_per_step, .flops = flops_per_step},
                                   peak_flops, options);
}

Throughput::Throughput(Throughput&& other) noexcept = default;
Throughput& Throughput::operator=(Throughput&& other) noexcept = default;
Throughput::~Throughput() = default;

std::optional<Tick> Throughput::tick(const TickWork& work) {
  detail::require_amount("tokens", work.tokens);
  detail::require_amount("flops", work.flops);
  State& state = *state_;
  const std::chrono::nanoseconds now = state.running_time();
  const auto start = std::exchange(state.last_tick, now);
  if (!start) return std::nullopt;

  const TickWork done = state.completed(work);
  Tick tick;
  tick.dt_avg = tick.dt = now - *start;
  tick.tokens_per_s_avg = tick.tokens_per_s = detail::ratio(done.tokens, tick.dt.count());
  const std::optional<double> flops_per_s = detail::ratio(done.flops, tick.dt.count());
  std::optional<double> flops_per_s_avg = flops_per_s;
  if (state.warmup_left > 0) {
    --state.warmup_left;
  } else {
    const auto ns = static_cast<double>((now - *start).count());
    state.ns.add(ns);
    state.tokens.add(done.tokens, ns);
    state.flops.add(done.flops, ns);
    tick.dt_avg = Seconds(state.ns.sum() / 1e9 / static_cast<double>(state.ns.size()));
    tick.tokens_per_s_avg = state.tokens.per_second();
    flops_per_s_avg = state.flops.per_second();
    state.warn_if_over_peak(detail::ratio(flops_per_s_avg, state.peak_flops));
  }
  tick.tflops = detail::ratio(flops_per_s, 1e12);
  tick.tflops_avg = detail::ratio(flops_per_s_avg, 1e12);
  tick.mfu = detail::ratio(flops_per_s, state.peak_flops);
  tick.mfu_avg = detail::ratio(flops_per_s_avg, state.peak_flops);
  return tick;
}

void Throughput::pause() noexcept {
  if (state_->pauses++ == 0) state_->paused_at = state_->now();
}

void Throughput::resume() noexcept {
  if (state_->pauses == 0) return;
  if (--state_->pauses == 0) state_->time_paused += state_->now() - state_->paused_at;
}

double mfu(double n_params, double tokens, Seconds time, double peak_flops) {
  detail::require_amount("n_params", n_params);
  detail::require_amount("tokens", tokens);
  detail::require_positive("seconds", time.count());
  detail::require_positive("peak_flops", peak_flops);
  return 6 * n_params * tokens / time.count() / peak_flops;
}

double flops_per_token(double n_params, double n_layers, double d_model, double seq_len) {
  detail::require_amount("n_params", n_params);
  detail::require_amount("n_layers", n_layers);
  detail::require_amount("d_model", d_model);
  detail::require_amount("seq_len", seq_len);
  return (6 * n_params) + (12 * n_layers * d_model * seq_len);
}

}  // namespace stepwatch
