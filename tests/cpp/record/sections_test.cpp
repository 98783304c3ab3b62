#include <cmath>
#include <limits>
#include <random>

#include "base/limits.hpp"
#include "internals.hpp"
#include "support.hpp"

extern "C" int record_with_calls_compiled_out();

namespace stepwatch::test {
namespace {

using Sections = OnManualClock;

TEST_F(Sections, NestAndKeepSelfTime) {
  for (const auto time : {2ms, 6ms}) {
    const Section outer = recorder.section("forward");
    clock.advance(1ms);
    spend("attention", time);
    recorder.add("upload", 500us);
    clock.advance(500us);
  }
  const Snapshot snapshot = recorder.snapshot();
  EXPECT_EQ(ms(snapshot.at({"forward"}).total()), 11);
  EXPECT_EQ(ms(snapshot.at({"forward"}).self()), 2);
  const SectionStats& attention = snapshot.at({"forward", "attention"});
  EXPECT_EQ(attention.count(), 2);
  EXPECT_EQ(ms(attention.min()), 2);
  EXPECT_EQ(ms(attention.mean()), 4);
  EXPECT_EQ(ms(attention.max()), 6);
  EXPECT_EQ(snapshot.find({"attention"}), nullptr);
  EXPECT_THAT(error_of([&] { return snapshot.at({"a", "b"}).count(); }), HasSubstr("a > b"));
}

TEST_F(Sections, AreRecordedWhenAnExceptionPasses) {
  const auto failing = recorder.timed("failing", [this](int code) {
    clock.advance(3ms);
    throw std::runtime_error(std::to_string(code));
  });
  EXPECT_EQ(error_of([&] { failing(7); }), "7");
  spend("next", 1ms);
  const Snapshot snapshot = recorder.snapshot();
  EXPECT_EQ(ms(snapshot.at({"failing"}).total()), 3);
  EXPECT_NE(snapshot.find({"next"}), nullptr);
}

TEST_F(Sections, JoinTheirLayersAndPassThemToChildren) {
  for (int layer = 0; layer < 3; ++layer) {
    const Section block = recorder.section("block", layer);
    spend("mlp", (layer + 1) * 1ms);
  }
  const Snapshot snapshot = recorder.snapshot();
  const SectionStats& mlp = snapshot.at({"block", "mlp"});
  EXPECT_EQ(mlp.count(), 3);
  EXPECT_EQ(ms(mlp.per_layer.at(2).total()), 3);
}

TEST_F(Sections, MayEndOutOfOrder) {
  Section first = recorder.section("a");
  clock.advance(10ms);
  Section second = recorder.section("b");
  clock.advance(20ms);
  first.end();
  spend("c", 20ms);
  second.end();
  spend("a", 5ms);
  const Snapshot snapshot = recorder.snapshot();
  EXPECT_EQ(ms(snapshot.at({"a"}).total()), 35);
  EXPECT_EQ(ms(snapshot.at({"a", "b"}).total()), 40);
  EXPECT_EQ(ms(snapshot.at({"c"}).total()), 20);
}

TEST_F(Sections, LeaveTheirTimeToTheParentWhenCancelled) {
  {
    const Section outer = recorder.section("outer");
    Section inner = recorder.section("inner");
    clock.advance(4ms);
    inner.cancel();
  }
  const Snapshot snapshot = recorder.snapshot();
  EXPECT_EQ(snapshot.sections.size(), 1);
  EXPECT_EQ(ms(snapshot.at({"outer"}).self()), 4);
}

TEST_F(Sections, HavePercentilesWithinOnePercentFromANanosecondToADay) {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): repeatable
  std::uniform_real_distribution<double> exponent(0, std::log(86400e9));
  std::vector<std::int64_t> samples{1, 86'400'000'000'000};
  while (samples.size() < 20000) samples.push_back(std::llround(std::exp(exponent(random))));
  for (const std::int64_t ns : samples) recorder.add("x", std::chrono::nanoseconds(ns));
  std::ranges::sort(samples);

  const Snapshot snapshot = recorder.snapshot();
  for (std::size_t tenths = 1; tenths <= 1000; ++tenths) {
    const double exact_ms = static_cast<double>(samples[(tenths * 20) - 1]) / 1e6;
    EXPECT_NEAR(ms(snapshot.at({"x"}).percentile(static_cast<double>(tenths) / 10)), exact_ms,
                exact_ms * 0.01);
  }
  EXPECT_THAT(error_of([&] { return snapshot.at({"x"}).percentile(101); }), HasSubstr("0 to 100"));
}

TEST_F(Sections, DoNotCapAPercentileAtABucket) {
  // More than a histogram's narrow cell holds.
  for (int call = 0; call < 200'000; ++call) recorder.add("x", 20ms);
  const Snapshot snapshot = recorder.snapshot();
  EXPECT_EQ(snapshot.at({"x"}).count(), 200'000);
  EXPECT_EQ(ms(snapshot.at({"x"}).total()), 4e6);
  EXPECT_EQ(ms(snapshot.at({"x"}).percentile(99)), 20);
}

TEST_F(Sections, HaveExactExtremesInEachWindow) {
  for (const auto time : {1ms, 900ms}) recorder.add("x", time);
  recorder.add("gone", 1ms);
  recorder.reset();
  for (const auto time : {5003us, 7001us}) recorder.add("x", time);
  EXPECT_EQ(ms(recorder.snapshot().at({"x"}).max()), 7.001);
  recorder.add("x", 6ms);
  const Snapshot snapshot = recorder.snapshot();
  EXPECT_EQ(ms(snapshot.at({"x"}).min()), 5.003);
  EXPECT_EQ(ms(snapshot.at({"x"}).max()), 7.001);
  EXPECT_EQ(snapshot.find({"gone"}), nullptr);
}

TEST_F(Sections, ThatLeaveTheRingAreCountedAndKeepTheirStatistics) {
  for (int call = 1; call <= 5000; ++call) spend("x", call * 1us);
  const Snapshot snapshot = recorder.snapshot();
  EXPECT_EQ(snapshot.at({"x"}).count(), 5000);
  EXPECT_EQ(snapshot.dropped.overwritten_events, 5000 - detail::kRingSize);
  const auto events = recent_calls(recorder);
  ASSERT_EQ(events.size(),
            detail::kRingSize - 1);  // the oldest may be in the act of being replaced
  EXPECT_EQ(events.front().ns, 5'000'000);
  EXPECT_EQ(events.front().start_ns + events.front().ns, clock.now().count());
}

TEST_F(Sections, DropBadTimesAndKeepTheRest) {
  recorder.add("x", 1ms);
  for (const double bad : {-1.0, std::nan(""), std::numeric_limits<double>::infinity(), 1e30}) {
    recorder.add("x", Seconds(bad));
  }
  recorder.bump("n", -1);
  recorder.work({.tokens = -5, .samples = 2});
  recorder.step();
  const Snapshot snapshot = recorder.snapshot();
  EXPECT_EQ(snapshot.at({"x"}).count(), 1);
  EXPECT_EQ(snapshot.dropped.invalid_values, 6);
  EXPECT_EQ(snapshot.steps.work, Work{.samples = 2});
  EXPECT_THAT(kinds(findings(snapshot)), ElementsAre("invalid_value"));
}

TEST_F(Sections, WithBadNamesShareOneRowAndWarnOnce) {
  ::testing::internal::CaptureStderr();
  for (const std::string& name : std::vector<std::string>{"", std::string(257, 'x'), "\xFF",
                                                          "\xC0\x80", "\xED\xA0\x80", "\xE2\x82"}) {
    spend(name, 1ms);
  }
  spend(static_cast<const char*>(nullptr), 1ms);
  spend(std::string(256, 'x'), 1ms);
  spend("注意", 1ms);
  const std::string warnings = ::testing::internal::GetCapturedStderr();
  EXPECT_EQ(std::ranges::count(warnings, '\n'), 1);
  EXPECT_THAT(warnings, HasSubstr("is empty"));
  const Snapshot snapshot = recorder.snapshot();
  EXPECT_EQ(snapshot.at({kInvalidName}).count(), 7);
  EXPECT_EQ(snapshot.dropped.invalid_names, 7);
  EXPECT_EQ(snapshot.sections.size(), 3);
}

TEST_F(Sections, WithANewNameEachCallEndInOneOverflowRow) {
  for (std::size_t call = 0; call < detail::kMaxPaths + 100; ++call)
    spend("request " + std::to_string(call), 1ms);
  spend("request 0", 1ms);
  const Snapshot snapshot = recorder.snapshot();
  EXPECT_EQ(snapshot.sections.size(), detail::kMaxPaths + 1);
  EXPECT_EQ(ms(snapshot.at({kOverflowName}).total()), 100);
  EXPECT_EQ(snapshot.at({"request 0"}).count(), 2);
  EXPECT_THAT(kinds(findings(snapshot)), ElementsAre("overflow"));
}

TEST_F(Sections, RecurseToTheDepthLimitAndCountTheRest) {
  const auto recurse = [this](const auto& self, std::size_t left) -> void {
    const Section section = recorder.section("f");
    clock.advance(1ms);
    if (left > 1) self(self, left - 1);
  };
  recurse(recurse, detail::kMaxDepth + 10);
  const Snapshot snapshot = recorder.snapshot();
  EXPECT_EQ(ms(snapshot.at(Path(detail::kMaxDepth, "f")).self()), 1);
  EXPECT_EQ(ms(snapshot.at({kOverflowName}).total()), 10);
  EXPECT_EQ(snapshot.dropped.over_limit, 10);
}

TEST_F(Sections, DoNotOverwriteACounterOfTheSameName) {
  recorder.add("x", 1500ms);
  recorder.bump("x", 7);
  const auto flat = as_dict(recorder.snapshot());
  EXPECT_EQ(flat.at("time_s/x"), 1.5);
  EXPECT_EQ(flat.at("counter/x"), 7);
}

TEST_F(Sections, AreNotRecordedWhileTheRecorderIsOff) {
  recorder.set_enabled(false);
  spend("off", 1ms);
  recorder.bump("off");
  recorder.step();
  recorder.set_enabled(true);
  EXPECT_TRUE(as_dict(recorder.snapshot()).empty());
}

using Counters = OnManualClock;

TEST_F(Counters, AreExactAndPairIntoRates) {
  recorder.bump("bytes", std::uint64_t{1} << 60U);
  recorder.bump("bytes");
  recorder.bump("cost", 0.25);
  recorder.bump("cache_hit", 3);
  recorder.bump("cache_miss");
  recorder.bump("kv.hits");
  recorder.bump("kv.misses", 0);
  recorder.bump("lonely_hit");
  recorder.gauge("loss", 2);
  recorder.gauge("loss", 1.5);
  const Snapshot snapshot = recorder.snapshot_and_reset();
  EXPECT_EQ(snapshot.counters.at("bytes").whole, (std::uint64_t{1} << 60U) + 1);
  EXPECT_EQ(snapshot.counters.at("cost").value(), 0.25);
  EXPECT_EQ(snapshot.gauges.at("loss"), 1.5);
  const std::map<std::string, double> rates{{"cache_hit_rate", 0.75}, {"kv.hit_rate", 1}};
  EXPECT_EQ(snapshot.rates(), rates);
  EXPECT_TRUE(as_dict(recorder.snapshot()).empty());
}

TEST_F(Counters, PastTheLimitAreCountedAsDropped) {
  for (std::size_t name = 0; name < detail::kMaxCounters + 2; ++name)
    recorder.bump(std::to_string(name));
  recorder.gauge("late", 1);
  const Snapshot snapshot = recorder.snapshot();
  EXPECT_EQ(snapshot.counters.size(), detail::kMaxCounters);
  EXPECT_EQ(snapshot.dropped.over_limit, 3);
}

TEST(RealClock, AgreesWithTheSteadyClockBeforeAndAfterCalibration) {
  Recorder recorder;
  for (const auto time : {2ms, 150ms, 20ms}) {
    using Steady = std::chrono::steady_clock;
    const auto outer_start = Steady::now();
    Section section = recorder.section("sleep");
    const auto inner_start = Steady::now();
    std::this_thread::sleep_for(time);
    const Seconds inner = Steady::now() - inner_start;
    section.end();
    const Seconds outer = Steady::now() - outer_start;
    const Seconds measured = recorder.snapshot_and_reset().at({"sleep"}).total();
    EXPECT_GE(measured, inner * 0.998);
    EXPECT_LE(measured, outer * 1.002);
  }
}

TEST(RealClock, InlinePathKeepsTheTreeConsistent) {
  wait_for_calibration();
  reset();
  for (int call = 0; call < 100'000; ++call) {
    STEPWATCH_SECTION("outer");
    STEPWATCH_SECTION(call % 4 == 0 ? "rare" : "usual", call % 2);
    bump("calls");
  }
  const Snapshot seen = snapshot();
  EXPECT_EQ(seen.at({"outer", "rare"}).count(), 25'000);
  EXPECT_EQ(seen.at({"outer", "usual"}).per_layer.at(1).count(), 50'000);
  EXPECT_EQ(seen.counters.at("calls").whole, 100'000);
  EXPECT_EQ(ms(seen.at({"outer"}).total()),
            ms(seen.at({"outer"}).self() + seen.at({"outer", "rare"}).total() +
               seen.at({"outer", "usual"}).total()));
}

TEST(CompiledOut, RecordsNothingBesideCodeThatRecords) {
  reset();
  bump("compiled_in");
  EXPECT_EQ(record_with_calls_compiled_out(), 12);
  EXPECT_THAT(as_dict(snapshot()), ElementsAre(::testing::Key("counter/compiled_in")));
}

}  // namespace
}  // namespace stepwatch::test
