// Times here are simulated, and far longer than the tests take, so no result depends on the host.
#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <map>
#include <random>
#include <stepwatch/bench_file.hpp>

#include "support.hpp"

namespace stepwatch::test {
namespace {

using ::testing::Contains;
using ::testing::IsEmpty;

// A test double: a device with a simulated clock, a cache and an allocator.
class BenchDeviceDouble : public EventBackend {
 public:
  [[nodiscard]] std::string label() const override { return "test double"; }
  Event record(Event /*spare*/) override {
    if (broken) throw Error("the device is gone");
    if (capturing) return nullptr;
    clock.advance(event_cost);
    return std::bit_cast<Event>(clock.now().count() + 1);  // NOLINT(bugprone-bitwise-pointer-cast)
  }
  bool is_done(Event /*event*/) override { return true; }
  bool wait(Event /*event*/) override { return true; }
  Seconds elapsed(Event start, Event end) override {
    return std::chrono::nanoseconds(std::bit_cast<std::int64_t>(end) -
                                    std::bit_cast<std::int64_t>(start));
  }
  void destroy(Event /*event*/) noexcept override {}
  bool evict_cache() override {
    clock.advance(1h);
    cached = 0;
    return can_evict;
  }
  std::optional<PeakMemory> peak_memory() override {
    return PeakMemory{.bytes = peak, .source = "peak of the double"};
  }
  void reset_peak_memory() override {
    if (!can_reset) throw Error("no reset");
    peak = 0;
  }

  // Three times slower unless its data is the last that was used.
  void run_kernel(int data, Seconds warm_time) {
    clock.advance(std::exchange(cached, data) == data ? warm_time : 3 * warm_time);
    peak = std::max<std::uint64_t>(peak, 3U << 20U);
  }

  ManualClock clock;
  Seconds event_cost{};
  int cached = 0;
  std::uint64_t peak = 1U << 30U;
  bool can_evict = true;
  bool can_reset = true;
  bool capturing = false;
  bool broken = false;
};

class Benchmarks : public ::testing::Test {
 public:
  auto taking(Seconds time) {
    return [this, time] { device->clock.advance(time); };
  }
  auto kernel(int data, Seconds warm_time) {
    return [this, data, warm_time] { device->run_kernel(data, warm_time); };
  }
  // Jitter, a load that wanders by tens of percent, and now and then a long interruption.
  auto taking_about(Seconds time, double jitter) {
    return [this, time, jitter] {
      log_load = (0.99 * log_load) + (0.05 * noise());
      const double interruption = noise() > 0.95 ? 5 : 1;
      device->clock.advance(time * std::exp(log_load + (jitter * noise())) * interruption);
    };
  }
  // From -1 to 1, the same with every standard library.
  double noise() { return std::ldexp(static_cast<double>(random()), -31) - 1; }

  template <class Trial>
  std::map<Verdict, int> verdicts_of_100(Trial trial) {
    std::map<Verdict, int> counts;
    for (std::uint64_t seed = 0; seed < 100; ++seed) {
      paired.seed = seed;
      ++counts[trial().verdict];
    }
    return counts;
  }

  std::shared_ptr<BenchDeviceDouble> device = std::make_shared<BenchDeviceDouble>();
  BenchOptions alone{.stream = Stream(device), .budget = 800s, .warmup = 0s};
  CompareOptions paired{.stream = Stream(device), .budget = 800s, .warmup = 0s, .seed = 1};
  std::mt19937 random{7};  // NOLINT(*-random-generator-seed): repeatable on purpose
  double log_load = 0;
};

TEST(BenchStats, InterpolatesBetweenSamples) {
  const BenchStats stats("load", {40ms, 10ms, 100ms, 20ms});
  EXPECT_EQ(stats.n(), 4);
  EXPECT_THAT((std::vector{ms(stats.min()), ms(stats.percentile(25)), ms(stats.p50()),
                           ms(stats.p95()), ms(stats.max()), ms(stats.mean())}),
              ElementsAre(10, 17.5, 30, 91, 100, 42.5));
  EXPECT_EQ(ms(stats.times().front()), 40);
  EXPECT_EQ(to_string(stats),
            "load: p50 30.0 ms, p95 91.0 ms, mean 42.5 ms, min 10.0 ms, max 100 ms (4 samples)");
}

TEST(BenchStats, HasNoStatisticsWithoutSamples) {
  const BenchStats stats("load", {});
  EXPECT_FALSE(stats.mean() || stats.min() || stats.max() || stats.p50() || stats.p95());
  EXPECT_FALSE(stats.device() || stats.cache() || stats.batch() || stats.peak_memory());
  EXPECT_EQ(to_string(stats), "load: no samples");
}

TEST(BenchStats, RefusesImpossibleTimesAndPercentiles) {
  for (const double bad : {-1.0, std::nan(""), std::numeric_limits<double>::infinity()}) {
    EXPECT_THAT(error_of([&] { return BenchStats("x", {1s, Seconds(bad)}); }),
                HasSubstr("index 1"));
    EXPECT_THAT(error_of([&] { return BenchStats("x", {}).percentile(bad); }),
                HasSubstr("from 0 to 100"));
  }
}

TEST_F(Benchmarks, StopsAtTheFirstLookWhenTheMedianIsStable) {
  const BenchStats stats = bench(taking(1s), alone);
  EXPECT_EQ(stats.n(), 100);
  EXPECT_EQ(ms(stats.p50()), 1000);
  EXPECT_EQ(stats.batch(), 1);
  EXPECT_THAT(stats.findings(), IsEmpty());
}

TEST_F(Benchmarks, WarmUpIsNeitherSampledNorChargedToTheBudget) {
  int calls = 0;
  alone.warmup = 50s;
  const BenchStats stats = bench(
      [&] {
        ++calls;
        device->clock.advance(calls == 1 ? 1h : 0h);
        device->clock.advance(calls <= 6 ? 10s : 1s);
      },
      alone);
  EXPECT_EQ(ms(stats.max()), 1000);
  EXPECT_EQ(stats.n(), 100);
}

TEST_F(Benchmarks, WarnsOfNoiseAndOfABudgetThatRanOut) {
  const BenchStats stats = bench(taking_about(1s, 0.3), alone);
  EXPECT_THAT(kinds(stats.findings()), ElementsAre("bench_noisy", "bench_unstable"));
  EXPECT_THAT(to_string(stats), HasSubstr("\n  warning: the time budget ran out after"));
  const double total_ms = ms(stats.mean()) * static_cast<double>(stats.n());
  EXPECT_GE(total_ms, 799'999);
  EXPECT_LT(total_ms - ms(stats.times().back()), 800'000);
}

TEST_F(Benchmarks, ASlowDriftIsNotAStableMedian) {
  double phase = 0;
  alone.budget = 40'000s;
  alone.precision = 0.005;
  const auto drifting = [&] { device->clock.advance(1s * (1 + (0.04 * std::sin(phase += 5e-4)))); };
  EXPECT_THAT(kinds(bench(drifting, alone).findings()), ElementsAre("bench_unstable"));
}

TEST_F(Benchmarks, TakesTheLeastNumberOfSamplesPastTheBudget) {
  EXPECT_EQ(bench(taking(1h), alone).n(), 6);
  alone.min_samples = 2;
  const BenchStats stats = bench(taking(1h), alone);
  EXPECT_EQ(stats.n(), 2);
  EXPECT_THAT(to_string(stats), HasSubstr("too few"));
}

TEST_F(Benchmarks, BatchesShortCallsUntilTheTimerIsUnderOnePercent) {
  device->event_cost = 5us;
  alone.budget = 0s;
  const BenchStats stats = bench(taking(1us), alone);
  EXPECT_EQ(stats.batch(), 512);
  EXPECT_NEAR(stats.p50().value_or(0s) / 1us, 1, 0.01);
  EXPECT_THAT(stats.findings(), IsEmpty());

  alone.batch = 2;
  EXPECT_THAT(kinds(bench(taking(1us), alone).findings()), ElementsAre("bench_too_short"));
}

TEST_F(Benchmarks, AnInterruptionDoesNotShrinkTheBatch) {
  int calls = 0;
  alone.budget = 0s;
  EXPECT_EQ(bench([&] { device->clock.advance(++calls == 2 ? 4000us : 1us); }, alone).batch(), 128);
}

TEST_F(Benchmarks, WorkThatTakesNoTimeEndsWithAWarning) {
  alone.budget = paired.budget = 0s;
  EXPECT_THAT(to_string(bench([] {}, alone)), HasSubstr("optimized away"));
  const Comparison result = compare([] {}, [] {}, paired);
  EXPECT_EQ(result.verdict, Verdict::inconclusive);
  EXPECT_FALSE(result.ratio || result.interval);
  EXPECT_THAT(kinds(result.findings), Contains("bench_too_short"));
}

TEST_F(Benchmarks, ColdAndWarmAreLabelledAndTheFlushIsNotInTheTime) {
  alone.budget = 0s;
  const BenchStats warm = bench(kernel(1, 10us), alone);
  alone.cache = Cache::cold;
  const BenchStats cold = bench(kernel(1, 10us), alone);
  EXPECT_THAT((std::vector{ms(warm.min()), ms(warm.max()), ms(cold.min()), ms(cold.max())}),
              ElementsAre(0.01, 0.01, 0.03, 0.03));
  EXPECT_GT(warm.batch(), 1);
  EXPECT_EQ(cold.batch(), 1);
  EXPECT_THAT(to_string(warm), HasSubstr("on test double, warm cache"));
  EXPECT_THAT(to_string(cold), HasSubstr("on test double, cold cache"));
}

TEST_F(Benchmarks, ColdIsAnErrorWhereTheCacheCannotBeEmptied) {
  device->can_evict = false;
  alone.cache = Cache::cold;
  EXPECT_THAT(error_of([&] { return bench([] { FAIL(); }, alone); }),
              HasSubstr("no way to empty that of test double"));
}

TEST_F(Benchmarks, PeakMemoryIsThatOfTheSamplesOrAbsent) {
  alone.peak_memory = false;
  EXPECT_FALSE(bench(kernel(1, 1s), alone).peak_memory());
  EXPECT_EQ(device->peak, 1U << 30U);
  alone.peak_memory = true;
  EXPECT_THAT(to_string(bench(kernel(1, 1s), alone)), HasSubstr("peak of the double 3 MiB"));
  device->can_reset = false;
  EXPECT_FALSE(bench(kernel(1, 1s), alone).peak_memory());
}

TEST_F(Benchmarks, SaysWhyAStreamCannotBeTimed) {
  EXPECT_THAT(error_of([&] { return bench([&] { device->broken = true; }, alone); }),
              HasSubstr("cannot time test double: its events failed"));
  device->broken = false;
  device->capturing = true;
  EXPECT_THAT(error_of([&] { return bench(taking(1s), alone); }), HasSubstr("being captured"));
}

TEST_F(Benchmarks, ExceptionsPassOn) {
  const auto failing = [] { throw std::out_of_range("mine"); };
  EXPECT_THROW(std::ignore = bench(failing, alone), std::out_of_range);
  EXPECT_THROW(std::ignore = compare(taking(1s), failing, paired), std::out_of_range);
}

TEST_F(Benchmarks, RefusesBadOptions) {
  const auto error = [&](const BenchOptions& options) {
    return error_of([&] { return bench([] {}, options); });
  };
  EXPECT_THAT(error({.budget = -1s}), HasSubstr("budget"));
  EXPECT_THAT(error({.warmup = Seconds(std::nan(""))}), HasSubstr("warm-up"));
  EXPECT_THAT(error({.precision = -1}), HasSubstr("precision"));
  EXPECT_THAT(error({.min_samples = 0}), HasSubstr("min_samples"));
  EXPECT_THAT(error({.batch = 0}), HasSubstr("batch"));
  EXPECT_THAT(error({.cache = Cache::cold, .batch = 2}), HasSubstr("batch of 1"));
  EXPECT_THAT(error_of([] { return compare([] {}, [] {}, {.tolerance = -1}); }),
              HasSubstr("tolerance"));
}

TEST_F(Benchmarks, TheVerdictIsOfTheCandidateAndHonoursTheTolerance) {
  const Comparison slower = compare(taking(1s), taking(1500ms), paired);
  EXPECT_EQ(slower.verdict, Verdict::slower);
  EXPECT_THAT(to_string(slower), HasSubstr("slower: candidate takes 1.5x the time of baseline "
                                           "(95% interval 1.5 to 1.5, tolerance 2%)"));
  EXPECT_EQ(ms(slower.baseline.p50()), 1000);
  EXPECT_EQ(ms(slower.candidate.p50()), 1500);
  EXPECT_EQ(slower.baseline.n(), 40);
  EXPECT_EQ(compare(taking(1500ms), taking(1s), paired).verdict, Verdict::faster);
  EXPECT_EQ(compare(taking(1s), taking(1010ms), paired).verdict, Verdict::same);
  paired.tolerance = 0.005;
  EXPECT_EQ(compare(taking(1s), taking(1010ms), paired).verdict, Verdict::slower);
}

TEST_F(Benchmarks, FivePairsAreInconclusive) {
  paired.min_samples = 5;
  const Comparison result = compare(taking(1h), taking(2h), paired);
  EXPECT_EQ(result.verdict, Verdict::inconclusive);
  EXPECT_DOUBLE_EQ(result.ratio.value_or(0), 2);
  EXPECT_FALSE(result.interval);
  EXPECT_THAT(kinds(result.findings), ElementsAre("bench_inconclusive"));
  paired.min_samples = 6;
  EXPECT_EQ(compare(taking(1h), taking(2h), paired).verdict, Verdict::slower);
}

TEST_F(Benchmarks, PairsComeInAnOrderThatTheSeedDecides) {
  const auto order = [&](std::optional<std::uint64_t> seed) {
    std::string calls;
    const auto noting = [&](char name) {
      return [&, name] {
        calls += name;
        device->clock.advance(1s);
      };
    };
    paired.seed = seed;
    const std::size_t pairs = compare(noting('a'), noting('b'), paired).baseline.n();
    return calls.substr(calls.size() - (2 * pairs));
  };
  const std::string calls = order(1);
  for (std::size_t at = 0; at < calls.size(); at += 2) EXPECT_NE(calls[at], calls[at + 1]);
  EXPECT_EQ(order(1), calls);
  EXPECT_NE(order(2), calls);
  EXPECT_NE(order(std::nullopt), order(std::nullopt));
}

TEST_F(Benchmarks, NeitherSideCoolsTheOthersCache) {
  paired.budget = 0s;
  const Comparison warm = compare(kernel(1, 1ms), kernel(2, 1ms), paired);
  EXPECT_EQ(ms(warm.baseline.max()), 1);
  EXPECT_EQ(ms(warm.candidate.max()), 1);
  paired.cache = Cache::cold;
  EXPECT_EQ(ms(compare(kernel(1, 1ms), kernel(1, 1ms), paired).candidate.min()), 3);
}

TEST_F(Benchmarks, OnlySimilarCallsShareABatch) {
  paired.budget = 0s;
  const Comparison similar = compare(taking(12us), taking(13us), paired);
  EXPECT_EQ(similar.baseline.batch(), similar.candidate.batch());
  const Comparison apart = compare(taking(1us), taking(1ms), paired);
  EXPECT_EQ(apart.candidate.batch(), 1);
  EXPECT_NEAR(apart.ratio.value_or(0), 1000, 1e-6);
}

TEST_F(Benchmarks, NoiseAloneIsRarelyADifferenceEvenWithNoTolerance) {
  paired.tolerance = 0;
  paired.precision = 1;  // stops at the first look that shows a difference
  auto counts = verdicts_of_100(
      [&] { return compare(taking_about(1s, 0.1), taking_about(1s, 0.1), paired); });
  EXPECT_LE(counts[Verdict::faster] + counts[Verdict::slower], 5);
}

TEST_F(Benchmarks, TenPercentIsFoundUnderNoise) {
  int covered = 0;
  auto counts = verdicts_of_100([&] {
    Comparison result = compare(taking_about(1s, 0.1), taking_about(1100ms, 0.1), paired);
    if (result.interval && result.interval->low <= 1.1 && result.interval->high >= 1.1) ++covered;
    return result;
  });
  EXPECT_GE(counts[Verdict::slower], 95);
  EXPECT_GE(covered, 95);
}

TEST(BenchStats, StartsEmptyAndGrows) {
  BenchStats stats("load");
  stats.add(30ms);
  stats.add(10ms);
  EXPECT_THAT(error_of([&] { stats.add(-1s); }), HasSubstr("index 2"));
  EXPECT_EQ(ms(stats.p50()), 20);
  stats.set_times({5ms});
  EXPECT_EQ(ms(stats.max()), 5);
}

TEST_F(Benchmarks, ASetupIsNotTimedAndTheCacheIsEmptiedAfterIt) {
  alone.budget = 0s;
  const auto setup = [&] {
    device->run_kernel(1, 1min);
    return std::make_unique<int>(1);
  };
  const auto consume = [&](std::unique_ptr<int>& data) {
    device->run_kernel(*std::exchange(data, nullptr), 10us);
  };
  EXPECT_EQ(ms(bench(setup, consume, alone).max()), 0.01);
  alone.batch = 4;
  EXPECT_EQ(ms(bench(setup, consume, alone).max()), 0.01);
  alone.batch = {};
  alone.cache = Cache::cold;
  EXPECT_EQ(ms(bench(setup, consume, alone).min()), 0.03);
  EXPECT_EQ(ms(bench(taking(1h), taking(1s), alone).max()), 1000);
}

TEST_F(Benchmarks, CallsWithASetupAreTimedAloneSoABatchDoesNotHideTheTimer) {
  device->event_cost = 5us;
  alone.budget = 0s;
  alone.batch = 1000;
  EXPECT_THAT(kinds(bench([] {}, taking(1us), alone).findings()), ElementsAre("bench_too_short"));
}

TEST_F(Benchmarks, OverTheMemorysPeakOnlyAWarmRunIsSaidToBeInCache) {
  alone.cost.bytes = 4e9;
  alone.peak.emplace().bandwidth = 1e9;
  EXPECT_THAT(to_string(bench(taking(1s), alone)), HasSubstr("is in cache"));
  alone.cache = Cache::cold;
  EXPECT_THAT(to_string(bench(taking(1s), alone)),
              HasSubstr("400.0% of the memory's peak. Check the count of bytes"));
}

TEST_F(Benchmarks, ManyAreRankedAndTakeEnoughRoundsForAnInterval) {
  paired.budget = 0s;
  const Ranking ranking =
      compare({{"a", taking(2s)}, {"b", taking(1h), taking(1s)}, {"c", taking(4s)}}, paired);
  EXPECT_THAT(ranking.fastest(), ElementsAre("b"));
  EXPECT_EQ(ranking.stats.front().n(), 8);
  EXPECT_EQ(ranking.between("c", "b").verdict, Verdict::faster);
  EXPECT_DOUBLE_EQ(ranking.between("c", "b").ratio.value_or(0), 0.25);
  EXPECT_THAT(ranking.findings, IsEmpty());
  EXPECT_EQ(to_string(std::get<Ranking>(bench_from_json(to_json(ranking)))), to_string(ranking));
}

TEST_F(Benchmarks, AmongManyEqualFunctionsNoiseRarelyMakesAnyDifferent) {
  paired.tolerance = 0;
  const std::vector<Candidate> equal(8, Candidate("f", taking_about(1s, 0.1)));
  int wrong = 0;
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    paired.seed = seed;
    wrong += compare(equal, paired).fastest().size() < equal.size() ? 1 : 0;
  }
  EXPECT_LE(wrong, 5);
}

TEST_F(Benchmarks, TheIntervalOfResultsMeasuredApartHoldsWhateverTheirSpreads) {
  const auto drawn = [&](std::size_t count, double spread) {
    BenchStats stats("x");
    while (stats.n() < count) stats.add(1s * std::exp(spread * noise()));
    return stats;
  };
  for (const double spread : {0.0, 0.1, 0.5}) {
    int wrong = 0;
    for (int trial = 0; trial < 1000; ++trial)
      wrong +=
          compare(drawn(6, 0.5), drawn(40, spread), 0).verdict != Verdict::inconclusive ? 1 : 0;
    EXPECT_LE(wrong, 50) << spread;
  }
}

TEST_F(Benchmarks, OutputsAreCheckedBeforeAnythingIsTimed) {
  using Values = std::vector<int>;
  paired.budget = 0s;
  paired.batch = 1;
  paired.check = same_output<Values>();
  const auto input = [] { return Values{2, 3, 1}; };
  const Candidate sorting("sort", input, [](Values& values) { std::ranges::sort(values); });
  const Candidate idle("idle", input, [](Values& /*values*/) {});
  EXPECT_TRUE(compare(sorting, {"known", [] { return Values{1, 2, 3}; }}, paired).outputs_checked);
  EXPECT_EQ(error_of([&] { return compare(sorting, idle, paired); }),
            "the output of idle differs from that of sort");
  EXPECT_THAT(error_of([&] { return compare(input, [] {}, paired); }), HasSubstr("no output"));
  EXPECT_THAT(error_of([&] { return compare(input, [] { return 1; }, paired); }),
              HasSubstr("type"));
  paired.check = same_output<Values>(std::ranges::is_permutation);
  EXPECT_TRUE(compare(sorting, idle, paired).outputs_checked);
}

TEST(Bench, TimesTheHostByDefault) {
  const std::vector<int> values(1000, 1);
  const BenchStats stats = bench([&] { return std::ranges::count(values, 1); }, {.budget = 10ms});
  EXPECT_EQ(stats.device(), "cpu (host clock)");
  EXPECT_THAT(kinds(stats.findings()), Not(Contains("bench_too_short")));
}

}  // namespace
}  // namespace stepwatch::test
