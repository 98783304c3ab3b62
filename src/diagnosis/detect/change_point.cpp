#include "diagnosis/detect/change_point.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/lists.hpp"

namespace stepwatch::detail {
namespace {

// Sizes are natural logarithms, so 0.05 is about 5%.
constexpr double kSmallestShift = 0.05;
constexpr double kPlainShift = 0.3;
constexpr double kRiseAllowance = 0.04;
constexpr double kCreepAllowance = 0.01;
constexpr double kRecovered = 0.025;
constexpr double kSpikeAboveShift = 1;
constexpr double kLeastClip = 0.15;
constexpr double kLeastDeviation = 1e-3;

constexpr std::size_t kSeedSteps = 16;
constexpr std::size_t kLongestSettling = 256;
constexpr std::size_t kShortestShift = 16;
constexpr std::size_t kFarLag = 24;
constexpr double kYoungSteps = 105;
constexpr double kMostDoubt = 6;
constexpr double kLevelSteps = 512;
constexpr double kNoiseSteps = 2048;

// In standard errors. A clear jump needs less of the level. bench/slowdown_trials.cpp tries them.
constexpr double kLevelScore = 5.3;
constexpr double kLevelScoreWithJump = 1.8;
constexpr double kLevelScoreWithEarlyJump = 3.8;
constexpr double kEarlySteps = 160;
constexpr double kJumpScore = 4.95;
// Where noise alone is as large as the smallest shift, it fakes jumps more often.
constexpr double kJumpScoreInNoise = 5.45;

void move_mean(double& mean, double value, double count) { mean += (value - mean) / count; }

double half_square(double value) { return value * value / 2; }

}  // namespace

void Baseline::start(double level, double deviation, double work) {
  *this = {};
  move_to(level, work);
  noise_steps_ = kSeedSteps / 2.0;
  near_ = middle_ = far_ = deviation * deviation;
}

void Baseline::move_to(double level, double work) {
  level_ = level;
  work_ = work;
  level_steps_ = kSeedSteps;
}

void Baseline::add(double residual, double work, const Lags& lags) {
  if (is_learning()) {
    level_ += residual / ++level_steps_;
    move_mean(work_, work, level_steps_);
  }
  noise_steps_ = std::min(noise_steps_ + 1, kNoiseSteps);
  const double weight = 1 / noise_steps_;
  near_ += (half_square(lags.near) - near_) * weight;
  middle_ += (half_square(lags.middle) - middle_) * weight;
  far_ += (half_square(lags.far) - far_) * weight;
  work_near_ += (half_square(lags.work) - work_near_) * weight;
}

bool Baseline::is_learning() const { return level_steps_ < kLevelSteps; }

double Baseline::correlation() const {
  if (far_ <= 0) return 0;
  // White noise on top of correlated noise hides the latter at the first lag.
  const double at_four = 1 - (middle_ / far_);
  const double implied = at_four > 0.3 ? std::sqrt(std::sqrt(at_four)) : 0;
  return std::clamp(std::max(1 - (near_ / far_), implied), 0.0, 0.98);
}

// A short run of correlated steps looks both quieter and less correlated than it is.
double Baseline::doubt() const {
  const double phi = correlation();
  const double young = kYoungSteps / noise_steps_;
  return 1 + (2 * (1 + phi) / (1 - phi) / noise_steps_) +
         std::min(young * young * young, kMostDoubt);
}

double Baseline::error_of_mean(double count) const {
  const double phi = correlation();
  const double range = (1 + phi) / (1 - phi);
  const auto share = [&](double steps) {
    const double ends = 2 * phi * (1 - std::pow(phi, steps)) / (steps * (1 - phi) * (1 - phi));
    return (range - ends) / steps;
  };
  return doubt() * std::sqrt(std::max(far_, near_) * (share(count) + share(level_steps_)));
}

void ChangePointDetector::Cusum::add(const Point& point, double gain) {
  if (score + gain <= 0) {
    *this = {};
    return;
  }
  if (steps == 0) start = point.index;
  score += gain;
  steps += 1;
  residuals += point.residual;
  values += point.value;
  works += point.work;
}

double ChangePointDetector::mean_of(double Point::* member, std::size_t from,
                                    std::size_t to) const {
  double sum = 0;
  for (std::size_t age = from; age < to; ++age) sum += back(age).*member;
  return sum / static_cast<double>(to - from);
}

double ChangePointDetector::clip() const {
  return std::max(3 * std::sqrt(trusted_.variance()), kLeastClip);
}

// Gives the step before this one. If it stands far from both neighbours, it takes the nearer's
// place.
std::optional<ChangePointDetector::Point> ChangePointDetector::without_spike(const Point& point) {
  const double before = held_back_[0].value;
  Point previous = held_back_[0] = std::exchange(held_back_[1], point);
  if (++taken_ <= 2) return std::nullopt;
  const double inside =
      std::clamp(previous.value, std::min(before, point.value), std::max(before, point.value));
  const double gap = previous.value - inside;
  if (gap * gap > std::max(9 * trusted_.near_variance(), 0.06 * 0.06)) previous.value = inside;
  return previous;
}

ChangePointDetector::Transition ChangePointDetector::add(std::uint64_t index, double seconds,
                                                         double work) {
  const double log_work = work == 1 ? 0 : std::log(work);
  const std::optional<Point> previous =
      without_spike({.index = index, .value = std::log(seconds) - log_work, .work = log_work});
  if (!previous) return Transition::none;
  Point& point = points_[count_++ % kKept] = *previous;
  if (count_ - seeded_at_ <= kSeedSteps) {
    if (count_ - seeded_at_ < kSeedSteps) return Transition::none;
    if (count_ < kLongestSettling && is_settling()) {
      ++seeded_at_;
    } else {
      seed();
    }
    return Transition::none;
  }
  const double most = clip();
  point.residual = std::clamp(point.value - trusted_.level(), -most, most);
  return shift_ && is_slow() ? while_slow(*shift_, point) : while_normal(point);
}

// Whether the oldest of the seed's steps are still well above the newest.
bool ChangePointDetector::is_settling() const {
  std::array<double, kSeedSteps / 2> changes{};
  for (std::size_t age = 0; age < changes.size(); ++age)
    changes[age] = std::abs(back(age).value - back(age + 1).value);
  const double fall = mean_of(&Point::value, kSeedSteps - 2, kSeedSteps) -
                      mean_of(&Point::value, 0, kSeedSteps / 2);
  return fall > std::max(2 * kSmallestShift, 4 * upper_median(changes));
}

void ChangePointDetector::seed() {
  std::array<double, kSeedSteps> values{};
  for (std::size_t age = 0; age < kSeedSteps; ++age) values[age] = back(age).value;
  const double level = upper_median(values);
  for (double& value : values) value = std::abs(value - level);
  const double deviation = std::max(1.4826 * upper_median(values), kLeastDeviation);
  for (std::size_t age = 0; age < kSeedSteps; ++age) {
    Point& point = points_[(count_ - 1 - age) % kKept];
    point.residual = std::clamp(point.value - level, -3 * deviation, 3 * deviation);
  }
  running_.start(level, deviation, mean_of(&Point::work, 0, kSeedSteps));
  trusted_ = running_;
  recent_near_ = running_.near_variance();
}

void ChangePointDetector::learn(const Point& point) {
  const std::size_t far = std::min<std::size_t>(kFarLag, count_ - seeded_at_ - 1);
  const Baseline::Lags lags{.near = point.residual - back(1).residual,
                            .middle = point.residual - back(4).residual,
                            .far = point.residual - back(far).residual,
                            .work = point.work - back(1).work};
  running_.add(point.residual + trusted_.level() - running_.level(), point.work, lags);
  move_mean(recent_near_, half_square(lags.near), 32);
}

ChangePointDetector::Transition ChangePointDetector::while_normal(const Point& point) {
  learn(point);
  rise_.add(point, point.residual - kRiseAllowance);
  creep_.add(point, point.residual - kCreepAllowance);
  fall_.add(point, -point.residual - kRiseAllowance);
  const double away = std::max(rise_.steps, fall_.steps);
  // An excursion that outlasts the baseline with no verdict shows that to be too short.
  if (away == 0 || (trusted_.is_learning() && away > 2 * trusted_.steps())) {
    trusted_ = running_;
    rise_ = fall_ = {};
  }

  // A speed-up becomes the level: at once after a warm-up, and later only once it has lasted.
  const bool early = trusted_.steps() < 64;
  if (fall_.steps >= (early ? 24 : 64)) {
    const double fall = trusted_.level() - (fall_.values / fall_.steps);
    const double error = trusted_.error_of_mean(fall_.steps);
    if (fall > std::max(kSmallestShift, kLevelScore * error / (early ? trusted_.doubt() : 1))) {
      if (early) seeded_at_ = count_;
      return relearn(fall_);
    }
  }
  return rise_.steps >= kShortestShift ? confirm_rise() : Transition::none;
}

ChangePointDetector::Transition ChangePointDetector::relearn(const Cusum& steps) {
  trusted_.move_to(steps.values / steps.steps, steps.works / steps.steps);
  running_ = trusted_;
  for (Point& point : points_) point.residual = 0;
  rise_ = creep_ = fall_ = {};
  return Transition::relearned;
}

// Whitened, a jump is one large innovation and then a run of small ones.
ChangePointDetector::Jump ChangePointDetector::find_jump() const {
  const double phi = trusted_.correlation();
  const double deviation =
      std::sqrt(std::max(trusted_.variance(), trusted_.near_variance()) * (1 - (phi * phi)));
  const auto oldest = std::min<std::size_t>({static_cast<std::size_t>(rise_.steps) + 8,
                                             kKept - kFarLag, count_ - seeded_at_ - kSeedSteps});
  Jump best;
  double later = 0;
  for (std::size_t age = 0; age < oldest; ++age) {
    const double innovation = back(age).residual - (phi * back(age + 1).residual);
    const double weight = 1 + ((1 - phi) * (1 - phi) * static_cast<double>(age));
    const double score = (innovation + ((1 - phi) * later)) /
                         (std::max(deviation, kLeastDeviation) * std::sqrt(weight));
    if (score > best.score) best = {.steps = age + 1, .score = score};
    later += innovation;
  }
  return best;
}

// Whether the newest steps are far slower than those before them, each than each. That needs no
// estimate of the noise, which an uneven start leaves in doubt for long.
bool ChangePointDetector::has_plain_jump() const {
  constexpr std::size_t kEnd = kShortestShift + kFarLag;
  double fastest = back(0).value;
  for (std::size_t age = 1; age < kShortestShift; ++age)
    fastest = std::min(fastest, back(age).value);
  if (count_ < kEnd || fastest - trusted_.level() < kPlainShift / 2) return false;
  for (std::size_t age = kShortestShift; age < kEnd; ++age) {
    if (back(age).value >= fastest) return false;
  }
  return fastest - mean_of(&Point::value, kShortestShift, kEnd) > kPlainShift;
}

ChangePointDetector::Transition ChangePointDetector::confirm_rise() {
  const double still_high = std::max(rise_.mean() / 2, kRiseAllowance);
  if (mean_of(&Point::residual, 0, 3) < still_high || mean_of(&Point::residual, 0, 8) < still_high)
    return Transition::none;
  const bool is_plain = has_plain_jump();
  const Jump jump = is_plain ? Jump{.steps = kShortestShift} : find_jump();
  if (jump.steps < kShortestShift) return Transition::none;

  const double size = mean_of(&Point::residual, 0, jump.steps);
  const double before = mean_of(&Point::residual, jump.steps, jump.steps + kSeedSteps);
  // Noise that has grown since is no slowdown.
  const double noisier = std::sqrt(std::max(recent_near_ / (3 * trusted_.near_variance()), 1.0));
  const auto score = [&](double mean, double steps) {
    return mean < kSmallestShift ? 0
                                 : mean / (trusted_.error_of_mean(steps) * std::min(noisier, 4.0));
  };
  // Clipping must not hide a large shift from a young baseline.
  const double unclipped = mean_of(&Point::value, 0, jump.steps) - trusted_.level();
  const double level_score =
      score(size > 0.95 * clip() ? unclipped : size, static_cast<double>(jump.steps));
  const bool sudden = is_plain || size - before > 0.6 * size;
  const double jump_score =
      trusted_.variance() > kSmallestShift * kSmallestShift ? kJumpScoreInNoise : kJumpScore;
  const double with_jump =
      trusted_.steps() < kEarlySteps ? kLevelScoreWithEarlyJump : kLevelScoreWithJump;
  const bool has_jump = sudden && jump.score > jump_score * noisier * std::sqrt(trusted_.doubt()) &&
                        size > 1.1 * kSmallestShift;
  if (!is_plain && level_score < (has_jump ? with_jump : kLevelScore) &&
      score(rise_.mean(), rise_.steps) < kLevelScore)
    return Transition::none;

  // Time is not proportional to work: a longer context costs more a token, and so does a small
  // batch.
  const double more_work = (rise_.works / rise_.steps) - trusted_.work();
  const double rise = (rise_.values / rise_.steps) - trusted_.level();
  const bool work_moved =
      std::abs(more_work) > 0.001 + (4 * std::sqrt(running_.work_variance() / rise_.steps));
  if (work_moved && (more_work > 0 ? !sudden || rise < more_work : rise + more_work < -kRecovered))
    return rise_.steps >= 4 * kShortestShift ? relearn(rise_) : Transition::none;
  begin_shift(jump, sudden);
  return Transition::began;
}

// Spikes in a row have passed without_spike(), and would swell the ratio.
double ChangePointDetector::sum_without_spikes(std::size_t steps) const {
  std::array<double, kShortestShift> latest{};
  for (std::size_t age = 0; age < latest.size(); ++age) latest[age] = back(age).value;
  const double most = upper_median(latest) + kSpikeAboveShift;
  double sum = 0;
  for (std::size_t age = 0; age < steps; ++age) sum += std::min(back(age).value, most);
  return sum;
}

void ChangePointDetector::begin_shift(const Jump& jump, bool sudden) {
  const bool in_reach = rise_.steps < kKept - kFarLag;
  const double lead = creep_.steps - rise_.steps;
  const bool creeping = !sudden && lead > rise_.steps / 2 &&
                        (creep_.residuals - rise_.residuals) / lead >
                            std::max(kCreepAllowance, 2 * trusted_.error_of_mean(lead));
  slow_ = rise_;
  if (in_reach) {
    const auto steps = static_cast<double>(jump.steps);
    slow_ = {.steps = steps,
             .residuals = steps * mean_of(&Point::residual, 0, jump.steps),
             .values = sum_without_spikes(jump.steps),
             .start = back(jump.steps - 1).index};
  }
  recent_value_ = slow_.values / slow_.steps;
  const double ratio = std::exp(recent_value_ - trusted_.level());
  shift_ = {.onset = creeping ? creep_.start : slow_.start,
            .end = std::nullopt,
            .ratio = ratio,
            .latest_ratio = ratio,
            .creeping = creeping};
  running_ = trusted_;
  rise_ = creep_ = fall_ = {};
}

ChangePointDetector::Transition ChangePointDetector::while_slow(LevelShift& shift,
                                                                const Point& point) {
  const double size = (slow_.values / slow_.steps) - trusted_.level();
  const double recovered = std::clamp(size / 4, kRecovered, kRiseAllowance);
  fall_.add(point, recovered + 0.02 - point.residual);
  slow_.steps += 1;
  slow_.values += point.value;
  move_mean(recent_value_, point.value, 32);
  shift.ratio =
      std::exp(((slow_.values - fall_.values) / (slow_.steps - fall_.steps)) - trusted_.level());
  if (fall_.steps == 0) shift.latest_ratio = std::exp(recent_value_ - trusted_.level());
  // The end of a shift that barely passed the threshold is as hard to be sure of.
  const double patience = size < 1.6 * kSmallestShift ? 4 * kFarLag : kFarLag;
  if (fall_.steps < patience || fall_.mean() > recovered) return Transition::none;
  const double least_fall =
      std::min(kLevelScore * trusted_.error_of_mean(fall_.steps), kPlainShift);
  if (std::log(shift.ratio) - fall_.mean() < least_fall) return Transition::none;
  shift.end = fall_.start;
  fall_ = {};
  recent_near_ = trusted_.near_variance();
  return Transition::ended;
}

}  // namespace stepwatch::detail
