// The profiler and requests from C++. On the real clock its calls take the inline path.
#include <latch>
#include <memory>

#include "support.hpp"

namespace stepwatch::test {
namespace {

std::vector<std::pair<std::string, std::uint64_t>> calls_in(const OperationTable& table) {
  std::vector<std::pair<std::string, std::uint64_t>> calls;
  calls.reserve(table.operations.size());
  for (const auto& [name, operation] : table.operations)
    calls.emplace_back(name, operation.count());
  return calls;
}

class Profiling : public OnManualClock {
 public:
  Profiler profiler{{.recorder = &recorder, .print_violations = false}};
};

TEST_F(Profiling, MeasureGivesWhateverItsCallableDoes) {
  int value = 0;
  int& same = profiler.measure("reference", [&]() -> int& { return value; });
  EXPECT_EQ(&same, &value);
  EXPECT_EQ(
      *profiler.measure("moved", [](int given) { return std::make_unique<int>(given); }, 4), 4);
  profiler.measure("nothing", [&] { clock.advance(2ms); });
  EXPECT_EQ(error_of([&] { profiler.measure("thrown", [] { throw Error("own"); }); }), "own");
  const ProfileReport report = profiler.report();
  EXPECT_EQ(report.operations.size(), 4);
  EXPECT_EQ(report.hottest().value_or(Operation()).name, "nothing");
  EXPECT_EQ(ms(report.total), 2);
}

TEST_F(Profiling, APassThatIsCancelledLeavesNoTimeAndNoTokens) {
  for (const bool fails : {false, true}) {
    ProfiledPass pass = profiler.pass(Pass::decode, {.tokens = 4});
    clock.advance(1s);
    pass.add_work({.bytes = 8});
    if (fails) pass.cancel();
  }
  const ProfileReport report = profiler.report();
  EXPECT_EQ(report.tokens_per_s(), 4);
  EXPECT_EQ(report.decode.rates.bytes_per_s(), 8);
}

TEST_F(Profiling, OwnChecksSeeTheProfile) {
  profiler.add_check("budget", [](const Profile& profile) -> std::optional<std::string> {
    if (profile.total > 1s) return "over a second";
    return std::nullopt;
  });
  profiler.record("a", 1s);
  EXPECT_EQ(profiler.report().checks.at("budget"), Outcome::passed);
  profiler.record("a", 1s);
  EXPECT_THAT(kinds(profiler.report().violations), ElementsAre("budget"));
  EXPECT_THAT(format_report(profiler.report()), HasSubstr("warning: over a second"));
}

TEST_F(Profiling, ARequestMovesAndIsCancelledIfItIsDropped) {
  std::vector<Request> queue;
  queue.reserve(3);
  for (int count = 0; count < 3; ++count) queue.push_back(recorder.request());
  clock.advance(5ms);
  std::thread([request = std::move(queue.back())]() mutable { request.finish(); }).join();
  queue[0] = std::move(queue[1]);
  queue.clear();
  const RequestStats requests = recorder.snapshot().requests;
  EXPECT_EQ(ms(requests.latency.total()), 5);
  EXPECT_EQ(requests.cancelled.count(), 2);
}

TEST(InlineProfiling, LapsLeaveNoGapAndKeepTheirLayers) {
  wait_for_calibration();
  Profiler profiler({.print_violations = false});
  profiler.start("block");
  for (int round = 0; round < 1000; ++round) {
    profiler.set_current_layer(round % 4);
    profiler.start("norm");
    profiler.lap("mlp");
    profiler.lap("mlp");
    profiler.stop("mlp");
  }
  profiler.stop("block");
  const ProfileReport report = profiler.report();
  EXPECT_THAT(calls_in(report),
              ElementsAre(Pair("block", 1), Pair("mlp", 2000), Pair("norm", 1000)));
  EXPECT_EQ(report.operations.at("mlp").per_layer.at(3).count(), 500);
  EXPECT_EQ(ms(report.covered()), ms(report.operations.at("block").total()));
  EXPECT_EQ(report.checks.at("unbalanced"), Outcome::passed);
}

TEST(InlineProfiling, OverlapsAndOtherProfilersAreToldApart) {
  wait_for_calibration();
  Profiler one({.print_violations = false});
  Profiler other({.print_violations = false});
  for (int round = 0; round < 100; ++round) {
    one.start("a");
    other.start("a");
    one.start("b");
    one.stop("a");
    one.stop("b");
    {
      STEPWATCH_SECTION("outlived");
      one.start("c");
    }
    one.stop("c");
    one.stop("a");
    other.stop("a");
  }
  const ProfileReport report = one.report();
  EXPECT_THAT(calls_in(report), ElementsAre(Pair("a", 100), Pair("b", 100), Pair("c", 100)));
  EXPECT_EQ(report.unbalanced.at("a").stops, 100);
  EXPECT_THAT(calls_in(other.report()), ElementsAre(Pair("a", 100), Pair("outlived", 100)));
}

TEST(InlineProfiling, EachThreadHasItsOwnForTheMacros) {
  wait_for_calibration();
  const auto work = [](int rounds) {
    STEPWATCH_PROFILE_START("warm_up");
    STEPWATCH_PROFILE_CLEAR();
    for (int round = 0; round < rounds; ++round) {
      STEPWATCH_PROFILE_START("norm", 1);
      STEPWATCH_PROFILE_LAP("mlp");
      STEPWATCH_PROFILE_STOP("mlp");
    }
    EXPECT_THAT(calls_in(STEPWATCH_PROFILE_REPORT()),
                ElementsAre(Pair("mlp", rounds), Pair("norm", rounds)));
  };
  for (int wave = 0; wave < 3; ++wave) {
    const std::jthread first(work, 100);
    const std::jthread second(work, 200);
  }
  EXPECT_EQ(snapshot().at({"mlp"}).count(), 900);
}

TEST(ThreadProfilerDeathTest, StillReportsWhileTheProcessExits) {
  const auto report_at_exit = [] {
    const auto report = [] { _exit(STEPWATCH_PROFILE_REPORT().operations.contains("a") ? 7 : 1); };
    if (std::atexit(report) != 0) return;
    STEPWATCH_PROFILE_START("a");
    STEPWATCH_PROFILE_STOP("a");
    std::exit(0);  // NOLINT(concurrency-mt-unsafe): there is one thread
  };
  EXPECT_EXIT(report_at_exit(), ::testing::ExitedWithCode(7), "");
}

TEST(InlineProfiling, ANewProfilerDoesNotInheritWhatAWorkerHasOpen) {
  auto first = std::make_unique<Profiler>();
  first->start("old");
  std::thread([&] { first.reset(); }).join();
  Profiler second;
  add("unrelated", 1s);
  EXPECT_FALSE(second.report().is_real_data);
}

TEST(InlineProfiling, ReportsWhileThreadsRecordLoseNothing) {
  wait_for_calibration();
  Profiler profiler({.print_violations = false});
  constexpr int kRounds = 20000;
  std::latch done(3);
  const auto work = [&] {
    for (int round = 0; round < kRounds; ++round) {
      Request request;
      const ProfiledPass pass = profiler.pass(Pass::decode);
      profiler.lap("norm", round % 3);
      profiler.lap("lm_head");
      profiler.stop();
      request.finish();
    }
    done.count_down();
  };
  const std::array threads{std::jthread(work), std::jthread(work), std::jthread(work)};
  while (!done.try_wait()) EXPECT_TRUE(profiler.report().unbalanced.empty());
  const ProfileReport report = profiler.report();
  EXPECT_THAT(calls_in(report),
              ElementsAre(Pair("lm_head", 3 * kRounds), Pair("norm", 3 * kRounds)));
  EXPECT_EQ(report.tokens, 3 * kRounds);
  EXPECT_EQ(snapshot().requests.latency.count(), 3 * kRounds);
}

TEST(InlineProfiling, AStartThatAWorkerNeverStopsIsFoundOnceTheInferenceIsOver) {
  Profiler profiler({.print_violations = false});
  std::latch started(1);
  std::latch checked(1);
  profiler.start_inference();
  std::thread worker([&] {
    profiler.start("forgotten");
    started.count_down();
    checked.wait();
  });
  started.wait();
  EXPECT_FALSE(profiler.report().unbalanced.contains("forgotten"));
  profiler.stop_inference();
  EXPECT_EQ(profiler.report().unbalanced.at("forgotten").starts, 1);
  checked.count_down();
  worker.join();
  EXPECT_EQ(profiler.report().unbalanced.at("forgotten").starts, 1);
}

}  // namespace
}  // namespace stepwatch::test
