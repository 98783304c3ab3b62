#include <sys/mman.h>

#include <atomic>
#include <cstring>

#include "doubles/scripted_stream.hpp"
#include "support.hpp"

namespace stepwatch::test {
namespace {

class Timers : public ::testing::Test {
 public:
  template <class Timer>
  void run_block(Timer& timer, const std::string& name, Seconds work) {
    const TimedBlock block = timer.wrap(name);
    device->launch(work);
  }

  void TearDown() override { EXPECT_EQ(device->made, device->destroyed); }

  std::shared_ptr<ScriptedStream> device = std::make_shared<ScriptedStream>();
  Stream stream{device};
  Reports reports;
};

TEST_F(Timers, NeverWaitAndDeliverInOrderWhenReady) {
  DeviceTimer<> timer(reports.reporter(), stream);
  run_block(timer, "a", 3ms);
  run_block(timer, "b", 5ms);
  EXPECT_EQ(timer.poll(), 0);
  device->run_all();
  Reports later;
  timer.add_reporter(later.reporter());
  EXPECT_EQ(timer.poll(), 2);
  run_block(timer, "c", 7ms);
  EXPECT_EQ(timer.counts(), (TimerCounts{.delivered = 2, .pending = 1}));
  EXPECT_EQ(device->waits, 0);
  EXPECT_EQ(timer.flush(), 1);
  EXPECT_THAT(reports, ElementsAre(Pair("a", 3), Pair("b", 5), Pair("c", 7)));
  EXPECT_EQ(later, reports);
}

TEST_F(Timers, ReportNestedIntervalsEachWithItsOwnMetadata) {
  DeviceTimer<> timer(reports.reporter(), stream);
  {
    const TimedBlock outer = timer.wrap("outer");
    device->launch(1ms);
    run_block(timer, "inner", 2ms);
  }
  timer.flush();
  EXPECT_THAT(reports, ElementsAre(Pair("inner", 2), Pair("outer", 3)));
}

TEST_F(Timers, DoNotHoldOneStreamUpForAnother) {
  const auto other = std::make_shared<ScriptedStream>();
  DeviceTimer<> timer(reports.reporter(), stream);
  run_block(timer, "stuck", 1ms);
  {
    const TimedBlock block = timer.wrap("free", Stream(other));
    other->launch(2ms);
  }
  other->run_all();
  timer.poll();
  EXPECT_THAT(reports, ElementsAre(Pair("free", 2)));
}

TEST_F(Timers, LetGoOfStreamsThatAreNoLongerUsed) {
  DeviceTimer<> timer(reports.reporter(), stream);
  std::weak_ptr<ScriptedStream> first;
  for (int made = 0; made < 200; ++made) {
    const auto passing = std::make_shared<ScriptedStream>();
    if (made == 0) first = passing;
    timer.wrap("x", Stream(passing)).end();
    passing->run_all();
  }
  timer.poll();
  EXPECT_EQ(reports.size(), 200);
  EXPECT_TRUE(first.expired());
}

TEST_F(Timers, ReuseTheirEventsWithoutBeingPolled) {
  DeviceTimer<> timer(reports.reporter(), stream);
  for (int block = 0; block < 1000; ++block) {
    run_block(timer, "x", 1ms);
    device->run_all();
  }
  EXPECT_EQ(reports.size(), 999);
  EXPECT_LE(device->made, 4);
}

TEST_F(Timers, CountWhatAFullQueueDrops) {
  DeviceTimer<> timer(reports.reporter(), stream, {.max_pending = 2});
  for (const char* name : {"a", "b", "c", "d"}) run_block(timer, name, 1ms);
  device->run_all();
  run_block(timer, "e", 1ms);
  timer.flush();
  EXPECT_THAT(reports, ElementsAre(Pair("a", 1), Pair("b", 1), Pair("e", 1)));
  EXPECT_EQ(timer.counts().dropped, 2);
}

TEST_F(Timers, LoseOnlyTheIntervalThatAnErrorHit) {
  DeviceTimer<> timer([](Seconds, const std::string& name) { throw std::runtime_error(name); },
                      stream);
  timer.add_reporter(reports.reporter());
  device->fail_next_record = true;
  run_block(timer, "no start", 1ms);
  {
    const TimedBlock block = timer.wrap("no end");
    device->fail_next_record = true;
  }
  run_block(timer, "no answer", 1ms);
  run_block(timer, "whole", 2ms);
  device->fail_next_query = true;
  timer.flush();
  EXPECT_THAT(reports, ElementsAre(Pair("whole", 2)));
  EXPECT_EQ(timer.counts(), (TimerCounts{.delivered = 1, .failed = 3, .reporter_errors = 1}));
}

TEST_F(Timers, MayBeCalledByTheirOwnReporter) {
  DeviceTimer<> timer(reports.reporter(), stream);
  timer.add_reporter([&](Seconds, const std::string& name) {
    if (name == "first") run_block(timer, "second", 2ms);
    timer.flush();
  });
  run_block(timer, "first", 1ms);
  timer.flush();
  timer.flush();
  EXPECT_THAT(reports, ElementsAre(Pair("first", 1), Pair("second", 2)));
}

TEST_F(Timers, MayBeOutlivedByABlock) {
  auto timer = std::make_unique<DeviceTimer<>>(reports.reporter(), stream);
  run_block(*timer, "earlier", 1ms);
  TimedBlock block = timer->wrap("later");
  timer = nullptr;
  device->run_all();
  block.end();
  EXPECT_TRUE(reports.empty());
  EXPECT_EQ(device->waits, 0);
}

TEST_F(Timers, LoseNothingAmongThreads) {
  std::atomic<int> delivered{0};
  DeviceTimer<int> timer([&](Seconds, int weight) { delivered += weight; }, stream,
                         {.max_pending = 100'000});
  {
    std::vector<std::jthread> threads;
    while (threads.size() < 4) {
      threads.emplace_back([&] {
        for (int block = 0; block < 2000; ++block) {
          timer.wrap(1).end();
          if (block % 7 == 0) device->run_all();
        }
        timer.flush();
      });
    }
  }
  EXPECT_EQ(delivered, 8000);
  EXPECT_EQ(timer.counts(), TimerCounts{.delivered = 8000});
}

TEST_F(Timers, InAForkedChildLeaveTheParentsEventsAlone) {
  DeviceTimer<> timer(reports.reporter(), stream);
  run_block(timer, "pending", 1ms);
  TimedBlock open = timer.wrap("open");
  in_forked_child([&] {
    open.end();
    run_block(timer, "inherited stream", 1ms);
    timer.wrap("host", host_stream()).end();
    timer.flush();
    return device->made == 3 && device->waits == 0 && reports.size() == 1 &&
           timer.counts() == TimerCounts{.delivered = 1, .failed = 1};
  });
  open.end();
  timer.flush();
  EXPECT_THAT(reports, ElementsAre(Pair("pending", 1), Pair("open", 0)));
}

TEST_F(Timers, GapsGoFromTheEndOfOneBlockToTheStartOfTheNext) {
  GapTimer<> timer(reports.reporter(), stream);
  run_block(timer, "first", 50ms);
  device->launch(4ms);
  {
    const TimedBlock outer = timer.wrap("second");
    run_block(timer, "nested", 50ms);
    run_block(timer, "nested", 50ms);
  }
  device->launch(9s);
  timer.cancel();
  run_block(timer, "after idling", 50ms);
  device->launch(6ms);
  run_block(timer, "last", 50ms);
  EXPECT_EQ(device->waits, 0);
  timer.flush();
  EXPECT_THAT(reports, ElementsAre(Pair("second", 4), Pair("last", 6)));
}

TEST_F(Timers, AnEventTimerWaitsForItsOwnEnd) {
  EventTimer timer(stream);
  EXPECT_FALSE(timer.elapsed());
  EXPECT_THAT(error_of([&] { timer.record_end(); }), HasSubstr("record_start"));
  {
    const auto scope = timer.scope();
    device->launch(8ms);
  }
  EXPECT_EQ(ms(timer.elapsed()), 8);
  timer.record_start();
  device->launch(1s);
  timer.record_start();
  device->launch(2ms);
  EXPECT_EQ(ms(timer.record_end()), 2);
  EXPECT_EQ(device->waits, 2);

  device->capturing = true;
  timer.record_start();
  EXPECT_FALSE(timer.record_end());
  EXPECT_EQ(timer.counts().skipped, 1);
}

TEST(HostStream, IsTheHostClockAndSaysSo) {
  ManualClock clock;
  EventTimer timer(host_stream(clock));
  timer.record_start();
  clock.advance(3ms);
  EXPECT_EQ(ms(timer.record_end()), 3);
  EXPECT_EQ(host_stream().label(), "cpu (host clock)");
}

TEST(HostStream, HasAPeakOfResidentMemoryThatResets) {
  constexpr std::uint64_t kBytes = 256 << 20;
  const auto peak = [] { return peak_memory(host_stream()).value_or(PeakMemory{}); };
  reset_peak_memory(host_stream());
  const std::uint64_t before = peak().bytes;
  void* pages = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  std::memset(pages, 1, kBytes);
  munmap(pages, kBytes);
  EXPECT_GT(peak().bytes, before + (kBytes * 9 / 10));
  EXPECT_THAT(peak().source, HasSubstr("resident"));
  reset_peak_memory(host_stream());
  EXPECT_LT(peak().bytes, before + (kBytes / 2));
}

}  // namespace
}  // namespace stepwatch::test
