#include "data/steps/step_rows.hpp"
#include "record/tasks/tasks.hpp"
#include "support.hpp"

namespace stepwatch::test {
namespace {

using Steps = OnManualClock;

TEST_F(Steps, KeepTheirDurationWorkAndSplit) {
  for (int step = 1; step <= 2; ++step) {
    {
      const Section forward = recorder.section("forward");
      spend("attention", step * 10ms);
    }
    clock.advance(5ms);
    recorder.work({.tokens = 100});
    recorder.work({.tokens = 100, .flops = 0.5});
    recorder.step();
  }
  const Step last = recorder.recent_steps().at(1);
  EXPECT_EQ(last.index, 1);
  EXPECT_EQ(ms(last.start), 15);
  EXPECT_EQ(ms(last.duration), 25);
  EXPECT_EQ(ms(last.unattributed), 5);
  EXPECT_EQ(ms(last.split.at({"forward", "attention"}).time), 20);
  EXPECT_EQ(last.work, (Work{.tokens = 200, .flops = 0.5}));
  const StepStats steps = recorder.snapshot().steps;
  EXPECT_DOUBLE_EQ(steps.tokens_per_s().value_or(0), 10'000);
  EXPECT_FALSE(steps.samples_per_s());
  EXPECT_FALSE(steps.data_wait());
}

TEST_F(Steps, ShareASectionThatSpansThem) {
  const Section epoch = recorder.section("epoch");
  for (const auto time : {10ms, 30ms}) {
    clock.advance(time);
    recorder.step();
  }
  const StepSeries steps = recorder.recent_steps();
  EXPECT_EQ(ms(steps.at(0).split.at({"epoch"}).time), 10);
  EXPECT_EQ(ms(steps.at(1).split.at({"epoch"}).time), 30);
  EXPECT_EQ(ms(steps.at(1).unattributed), 0);
}

TEST_F(Steps, FindASectionThatComesBackAfterAGap) {
  for (int step = 0; step < 7; ++step) {
    spend("train", 1ms);
    if (step % 3 == 0) spend("eval", 2ms);
    recorder.step();
  }
  for (const Step& step : recorder.recent_steps()) {
    EXPECT_EQ(step.split.contains({"eval"}), step.index % 3 == 0);
    EXPECT_EQ(ms(step.unattributed), 0);
  }
}

TEST_F(Steps, ShowAddedTimeBeyondTheirLengthAsOverlap) {
  spend("host", 10ms);
  recorder.add("elsewhere", 25ms);
  recorder.step();
  const StepStats steps = recorder.snapshot().steps;
  EXPECT_EQ(ms(steps.total()), 10);
  EXPECT_EQ(ms(steps.overlap), 25);
  EXPECT_EQ(ms(steps.unattributed), 0);
}

TEST_F(Steps, LeaveOutOtherThreadsTimeButTakeTheirWork) {
  spend("decode", 10ms);
  EXPECT_EQ(recorder.snapshot().at({"decode"}).stepping_thread.count(), 0);
  std::thread([this] {
    recorder.add("decode", 70ms);
    recorder.work({.samples = 3});
  }).join();
  recorder.step();
  const Snapshot snapshot = recorder.snapshot();
  EXPECT_EQ(ms(snapshot.steps.split.at({"decode"}).time), 10);
  EXPECT_EQ(ms(snapshot.at({"decode"}).stepping_thread.total()), 10);
  EXPECT_EQ(ms(snapshot.at({"decode"}).other_threads.total()), 70);
  EXPECT_EQ(snapshot.steps.work.samples, 3);
}

// Three items, each made when it is read. Clang 14 cannot compile libstdc++'s views.
struct LazyLoader {
  ManualClock* clock = nullptr;
  int item = 0;

  [[nodiscard]] LazyLoader begin() const { return *this; }
  [[nodiscard]] LazyLoader end() const { return {.clock = clock, .item = 3}; }
  bool operator==(const LazyLoader& other) const = default;
  void operator++() { ++item; }
  int operator*() const {
    clock->advance(50ms);
    return item;
  }
};

TEST_F(Steps, TimeTheWaitForEachItemAndLeaveOutWhatLiesBetweenLoops) {
  const LazyLoader loader{.clock = &clock};
  std::vector<int> seen;
  for (int epoch = 0; epoch < 2; ++epoch) {
    spend("set_up", 1s);
    for (const int item : recorder.iterate(loader)) {
      seen.push_back(item);
      spend("train", 10ms);
      recorder.step();
    }
  }
  EXPECT_THAT(seen, ElementsAre(0, 1, 2, 0, 1, 2));
  const Snapshot snapshot = recorder.snapshot();
  EXPECT_EQ(snapshot.at({"data"}).count(), 6);
  EXPECT_EQ(ms(snapshot.steps.data_wait()), 300);
  EXPECT_EQ(ms(snapshot.steps.max()), 60);
}

TEST_F(Steps, AreNotRestartedByALoopInsideThem) {
  std::vector<int> microbatches(2);
  recorder.begin_step();
  for (int step = 0; step < 2; ++step) {
    spend("load", 5ms);
    for (int& item : recorder.iterate(microbatches, "micro")) spend("forward", ++item * 1ms);
    recorder.step();
  }
  EXPECT_THAT(microbatches, ElementsAre(2, 2));
  EXPECT_EQ(ms(recorder.snapshot().steps.total()), 16);
}

TEST_F(Steps, CanBeStartedOver) {
  spend("warm_up", 1s);
  recorder.work({.tokens = 1e6});
  recorder.begin_step();
  spend("train", 1s);
  recorder.work({.tokens = 1000});
  recorder.step();
  EXPECT_EQ(recorder.snapshot().steps.tokens_per_s(), 1000);
}

TEST(RowBuffer, StaysInItsSpaceAndKeepsTotalsAndTheSlowestStep) {
  detail::RowBuffer buffer(20'000);
  for (std::uint64_t index = 0; index < 100'000; ++index) {
    const std::uint64_t ns = index == 71'234 ? 900 : 10;
    buffer.add({.index = index,
                .count = 1,
                .total_ns = ns,
                .slowest_index = index,
                .slowest_ns = ns,
                .work = {},
                .split = {{.path = 2, .ns = ns, .calls = 1}},
                .device = {}});
  }
  detail::StepRow sum;
  for (const detail::StepRow& row : buffer.rows()) {
    EXPECT_EQ(row.index, sum.count);
    sum.merge(row);
  }
  EXPECT_LE(buffer.rows().size() * buffer.rows().front().bytes(), 20'000);
  EXPECT_GT(buffer.rows().size(), 40);
  EXPECT_EQ(sum.split.at(0).ns, 1'000'890);
  EXPECT_EQ(sum.slowest_index, 71'234);
}

// A test double for an event loop: the test says which task runs.
class Tasks : public OnManualClock {
 public:
  detail::Span begin_in(std::uintptr_t task, const Name& name, std::uint64_t creator = 0) {
    running = task;
    detail::ThreadState* thread = detail::RecorderAccess::thread(&recorder);
    detail::expect_task(*thread, []() noexcept { return running; }, creator);
    return detail::begin_span(thread, name, kNoLayer);
  }

  static inline std::uintptr_t running = 0;
};

TEST_F(Tasks, ThatInterleaveAreNotEachOthersChildren) {
  const detail::Span first = begin_in(1, "a");
  clock.advance(10ms);
  const detail::Span second = begin_in(2, "b");
  running = 1;
  spend("native", 20ms);
  detail::end_span(first);
  clock.advance(20ms);
  detail::end_span(second);
  running = 0;
  clock.advance(5ms);
  recorder.step();

  const Snapshot snapshot = recorder.snapshot();
  EXPECT_EQ(ms(snapshot.at({"a"}).total()), 30);
  EXPECT_EQ(ms(snapshot.at({"b"}).total()), 40);
  EXPECT_EQ(ms(snapshot.at({"a", "native"}).total()), 20);
  EXPECT_EQ(ms(snapshot.steps.overlap), 20);
  EXPECT_EQ(ms(snapshot.steps.unattributed), 5);
}

TEST_F(Tasks, ThatRunSideBySideCountOnceInTheirParentsSelfTime) {
  const detail::Span parent = begin_in(1, "gather");
  clock.advance(20ms);
  const std::array children{begin_in(2, "fetch", parent.frame), begin_in(3, "fetch", parent.frame)};
  clock.advance(10ms);
  for (const detail::Span& child : children) detail::end_span(child);
  detail::end_span(parent);
  const Snapshot snapshot = recorder.snapshot();
  EXPECT_EQ(ms(snapshot.at({"gather", "fetch"}).total()), 20);
  EXPECT_EQ(ms(snapshot.at({"gather"}).self()), 20);
}

}  // namespace
}  // namespace stepwatch::test
