// The statistics behind a slowdown. docs/reference/findings.md describes the method.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "data/incidents.hpp"
#include "diagnosis/detect/trend.hpp"
#include "diagnosis/section_shares.hpp"

namespace stepwatch::detail {

// The level and the noise of healthy steps, in logarithms.
class Baseline {
 public:
  // The differences of a value from those 1, 4 and 24 steps before.
  struct Lags {
    double near = 0;
    double middle = 0;
    double far = 0;
    double work = 0;  // of the work, 1 step before
  };

  void start(double level, double deviation, double work);
  void add(double residual, double work, const Lags& lags);
  // The noise is kept.
  void move_to(double level, double work);

  [[nodiscard]] double level() const { return level_; }
  [[nodiscard]] double work() const { return work_; }
  [[nodiscard]] double steps() const { return level_steps_; }
  [[nodiscard]] double variance() const { return far_; }
  [[nodiscard]] double near_variance() const { return near_; }
  [[nodiscard]] double work_variance() const { return work_near_; }
  // Of one step with the next.
  [[nodiscard]] double correlation() const;
  // A factor on standard errors, for how little is known of the noise.
  [[nodiscard]] double doubt() const;
  // The standard error of the mean of `count` new steps against the level, with that factor.
  [[nodiscard]] double error_of_mean(double count) const;
  // The level is fixed after its first steps, or it would follow a creep.
  [[nodiscard]] bool is_learning() const;

 private:
  double level_ = 0;
  double work_ = 0;
  double level_steps_ = 0;
  double noise_steps_ = 0;
  // Half the mean squares of the lags. Unlike a variance, a slow drift hardly changes them.
  double near_ = 0;
  double middle_ = 0;
  double far_ = 0;
  double work_near_ = 0;
};

class ChangePointDetector {
 public:
  enum class Transition : std::uint8_t { none, began, ended, relearned };

  // `seconds` and `work` are above 0.
  Transition add(std::uint64_t index, double seconds, double work, SectionShares shares = {});

  [[nodiscard]] const std::optional<LevelShift>& latest() const { return shift_; }
  [[nodiscard]] bool is_slow() const { return shift_ && !shift_->end; }
  // None of the steps before the last can be where a shift begins or ends.
  [[nodiscard]] bool is_level() const { return (is_slow() ? fall_ : rise_).steps == 0; }
  [[nodiscard]] bool is_learning() const { return trusted_.is_learning(); }
  // Whether the latest shift began in a way that a creep with noise on it would hardly show.
  [[nodiscard]] bool began_with_clear_jump() const { return began_with_clear_jump_; }

 private:
  struct Point {
    std::uint64_t index = 0;
    double value = 0;
    double work = 0;
    double residual = 0;  // from the level, and clipped
    SectionShares shares{};
  };

  // A CUSUM, and the steps since it was last at zero.
  struct Cusum {
    double score = 0;
    double steps = 0;
    double residuals = 0;
    double values = 0;
    double works = 0;
    std::uint64_t start = 0;

    void add(const Point& point, double gain);
    [[nodiscard]] double mean() const { return residuals / steps; }
  };

  // The likeliest place of a jump among the recent steps.
  struct Jump {
    std::size_t steps = 0;  // since it
    double score = 0;       // in standard errors
  };

  static constexpr std::size_t kKept = 128;

  [[nodiscard]] const Point& back(std::size_t age) const {
    return points_[(count_ - 1 - age) % kKept];
  }
  [[nodiscard]] double mean_of(double Point::* member, std::size_t from, std::size_t to) const;
  [[nodiscard]] bool is_drifting() const;
  [[nodiscard]] double clip() const;
  std::optional<Point> without_spike(const Point& point);
  [[nodiscard]] bool is_settling() const;
  [[nodiscard]] bool keeps_exceeding(double limit) const;
  void seed();
  void learn(const Point& point);
  Transition while_normal(const Point& point);
  Transition while_slow(LevelShift& shift, const Point& point);
  [[nodiscard]] double rise_at(std::size_t age, std::size_t steps) const;
  [[nodiscard]] bool has_edge_in_time() const;
  [[nodiscard]] std::optional<double> rise_by_shares() const;
  [[nodiscard]] Ramp fit_sides(double level) const;
  bool confirm_large_jump();
  [[gnu::noinline]] Transition confirm_rise();
  [[nodiscard]] Jump find_jump() const;
  [[nodiscard]] bool has_plain_jump() const;
  [[nodiscard]] double sum_without_spikes(std::size_t steps) const;
  [[nodiscard]] bool follows_work(double more_work, double steps, double rise, bool sudden) const;
  Transition confirm_creep();
  [[nodiscard]] Ramp fit_around(double steps) const;
  [[nodiscard]] Ramp fit_slow_steps() const;
  [[nodiscard]] bool has_crept(const Ramp& around, const Ramp& since) const;
  void review_shape(LevelShift& shift) const;
  void begin_rise(const Jump& jump, const Ramp& ramp, bool sudden);
  void begin_shift(std::uint64_t onset, bool creeping);
  Transition relearn(const Cusum& steps);

  std::array<Point, 2> held_back_;  // the last step, which waits for the next, and the one before
  double last_work_ = 1;
  std::uint64_t taken_ = 0;
  std::array<Point, kKept> points_;
  std::uint64_t count_ = 0;
  std::uint64_t seeded_at_ = 0;
  Trend trend_;
  std::uint64_t level_at_ = 0;  // the count when the level last changed or a shift ended
  std::uint64_t shift_ended_at_ = 0;

  Baseline running_;
  Baseline trusted_;  // as it was before the present excursion
  double recent_near_ = 0;
  double running_drift_ = 0;  // the mean residual of the last few hundred steps
  double drift_ = 0;          // as it was before the present rise
  Cusum rise_;
  Cusum creep_;
  Cusum fall_;

  std::optional<LevelShift> shift_;
  Cusum slow_;  // all the steps of the shift
  double recent_value_ = 0;
  bool began_with_clear_jump_ = false;
};

}  // namespace stepwatch::detail
