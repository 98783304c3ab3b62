// What only C++ can reach of the device's timeline. tests/python/device has the rest.
#include <algorithm>
#include <atomic>
#include <bit>

#include "internals.hpp"
#include "support.hpp"

namespace stepwatch::test {
namespace {

using std::chrono::nanoseconds;

// A test double of a stream that runs behind a manual clock.
class LateStream : public EventBackend {
 public:
  explicit LateStream(ManualClock clock) : clock_(std::move(clock)) {}

  void launch(nanoseconds work) { free_at_ns_ = reached_ns() + work.count(); }
  void synchronize() { clock_.advance(nanoseconds(reached_ns()) - clock_.now()); }

  [[nodiscard]] std::string label() const override { return "late"; }
  // NOLINTNEXTLINE(bugprone-bitwise-pointer-cast)
  Event record(Event /*spare*/) override { return std::bit_cast<Event>(reached_ns() + 1); }
  bool is_done(Event event) override { return ns_of(event) <= clock_.now().count(); }
  bool wait(Event /*event*/) override { return false; }
  Seconds elapsed(Event start, Event end) override {
    return nanoseconds(ns_of(end) - ns_of(start));
  }
  void destroy(Event /*event*/) noexcept override {}

 private:
  static std::int64_t ns_of(Event event) { return std::bit_cast<std::int64_t>(event) - 1; }
  [[nodiscard]] std::int64_t reached_ns() const {
    return std::max(free_at_ns_.load(), clock_.now().count());
  }

  ManualClock clock_;
  std::atomic<std::int64_t> free_at_ns_{0};
};

class Timeline : public OnManualClock {
 public:
  void end_step_with_gpu_busy_for(double share) {
    recorder.step();
    detail::SensorReading reading;
    reading.now_ns = static_cast<std::uint64_t>(clock.now().count());
    reading.set(detail::Sensor::gpu_busy, share);
    detail::RecorderAccess::session(recorder).watchdog().diagnosis().add_reading(reading);
  }

  // The host waits at the end of the only section, which events cannot tell from slow launches.
  Finding verdict_with_gpu_busy_for(double share) {
    for (int step = 0; step < 50; ++step) {
      {
        const DeviceSection section = recorder.section("forward", stream);
        device->launch(100ms);
        device->synchronize();
      }
      end_step_with_gpu_busy_for(share);
    }
    return recorder.diagnose().at(0);
  }

  std::shared_ptr<LateStream> device = std::make_shared<LateStream>(clock);
  Stream stream{device};
};

TEST_F(Timeline, AGpuThatNvmlShowsBusyIsTheLimit) {
  const Finding verdict = verdict_with_gpu_busy_for(0.97);
  EXPECT_EQ(verdict.cause, "device");
  EXPECT_DOUBLE_EQ(verdict.evidence.at("device_busy"), 0.97);
}

TEST_F(Timeline, AGpuThatNvmlShowsIdleWaitsForLaunches) {
  const Finding verdict = verdict_with_gpu_busy_for(0.3);
  EXPECT_EQ(verdict.cause, "launch");
  EXPECT_THAT(verdict.message, HasSubstr("busy for 30%"));
}

TEST_F(Timeline, NvmlShowsTheIdleTimeAfterAWaitInsideAPass) {
  for (int step = 0; step < 50; ++step) {
    {
      const DeviceSection pass = recorder.section("forward", stream);
      clock.advance(40ms);
      device->launch(60ms);
      const DeviceSection wait = recorder.section("sync", stream);
      device->synchronize();
    }
    end_step_with_gpu_busy_for(0.6);
  }
  const Finding verdict = recorder.diagnose().at(0);
  EXPECT_EQ(verdict.cause, "sync");
  EXPECT_NEAR(verdict.ratio.value_or(0), 1 / 0.6, 0.01);
}

TEST_F(Timeline, KeepsEveryStepWhileOtherThreadsPollAndRecordOnItsStream) {
  constexpr int kSteps = 2000;
  std::atomic<bool> done{false};
  std::thread reader([&] {
    while (!done.load()) static_cast<void>(recorder.snapshot());
  });
  std::thread short_lived([&] {
    while (!done.load()) std::thread([&] { recorder.section("other", stream).end(); }).join();
  });
  for (int step = 0; step < kSteps; ++step) {
    {
      const DeviceSection section = recorder.section("forward", stream);
      device->launch(10ms);
    }
    if (step % 7 == 0) device->synchronize();
    recorder.step();
  }
  done.store(true);
  reader.join();
  short_lived.join();
  device->synchronize();
  const StepStats steps = recorder.snapshot().steps;
  EXPECT_EQ(steps.count(), kSteps);
  EXPECT_EQ(steps.pending, 0);
  EXPECT_NEAR(ms(steps.split.at({"forward"}).time), 10.0 * kSteps, 0.1);
}

TEST_F(Timeline, StepsOfAThreadThatHasEndedStillGetTheirTimes) {
  std::thread([&] {
    const DeviceSection section = recorder.section("forward", stream);
    device->launch(10ms);
    recorder.step();
  }).join();
  EXPECT_EQ(recorder.snapshot().steps.pending, 1);
  device->synchronize();
  EXPECT_EQ(ms(recorder.snapshot().steps.total()), 10);
}

}  // namespace
}  // namespace stepwatch::test
