// The CUDA back end against a test double of the driver. These show that the documented rules are
// kept, and nothing about hardware. Each needs a process of its own, as ctest gives it.
#include "doubles/cuda_driver.h"
#include "support.hpp"

namespace stepwatch::test {
namespace {

class CudaOnTheDouble : public ::testing::Test {
 public:
  static CUcontext use_device(int device) {
    CUcontext context = nullptr;
    cuInit(0);
    cuDevicePrimaryCtxRetain(&context, device);
    cuCtxSetCurrent(context);
    return context;
  }

  static CUstream stream_on(int device, unsigned flags = CU_STREAM_NON_BLOCKING) {
    use_device(device);
    CUstream made = nullptr;
    cuStreamCreate(&made, flags);
    return made;
  }

  void run_block(const std::string& name, CUstream on, double milliseconds) {
    const TimedBlock block = timer.wrap(name, cuda_stream(on));
    double_launch(on, milliseconds);
  }

  void deliver_all() {
    double_finish_work();
    timer.poll();
  }

  void TearDown() override { EXPECT_STREQ(double_broken_rules(), ""); }

  CUstream stream = stream_on(0);
  Reports reports;
  DeviceTimer<> timer{reports.reporter(), cuda_stream(stream)};
};

TEST_F(CudaOnTheDouble, NeverWaitsAndReusesItsEvents) {
  Recorder recorder;
  GapTimer<> gaps({}, cuda_stream(stream));
  for (int step = 0; step < 100; ++step) {
    {
      const DeviceSection section = recorder.section("forward", cuda_stream(stream));
      const TimedBlock block = gaps.wrap();
      run_block("x", stream, 2);
    }
    recorder.step();
    EXPECT_EQ(timer.poll(), 0);
    deliver_all();
  }
  EXPECT_EQ(timer.counts(), TimerCounts{.delivered = 100});
  EXPECT_EQ(ms(recorder.snapshot().at({"forward"}).device.total()), 200);
  EXPECT_LE(double_events_created(), 12);
}

TEST_F(CudaOnTheDouble, WaitsOnlyForItsOwnEventWhenAsked) {
  run_block("earlier", stream_on(0), 5);
  double_allow_event_waits();
  EventTimer waiting(cuda_stream(stream));
  waiting.record_start();
  double_launch(stream, 1.5);
  EXPECT_EQ(ms(waiting.record_end()), 1.5);
  EXPECT_EQ(timer.poll(), 0);
  EXPECT_EQ(timer.flush(), 1);
}

TEST_F(CudaOnTheDouble, ServesSeveralDevicesAndLeavesTheCurrentContextAlone) {
  CUstream second = stream_on(1);
  CUcontext mine = use_device(0);
  run_block("first", stream, 1);
  run_block("second", second, 2);
  CUcontext now = nullptr;
  cuCtxGetCurrent(&now);
  EXPECT_EQ(now, mine);
  std::thread([&] { deliver_all(); }).join();  // a thread with no context
  EXPECT_THAT(reports, ElementsAre(Pair("first", 1), Pair("second", 2)));
  EXPECT_THAT(cuda_stream(second).label(), HasSubstr("cuda:1 stream 0x"));
  EXPECT_EQ(cuda_stream(nullptr, 1).label(), "cuda:1 default stream");
  EXPECT_THAT(error_of([] { return cuda_stream(nullptr, 2); }), HasSubstr("there is no cuda:2"));
}

TEST_F(CudaOnTheDouble, SkipsInsideAGraphCaptureAndTimesItsReplays) {
  run_block("before", stream, 1);
  double_finish_work();
  cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
  run_block("inside", stream, 4);
  std::thread([&] { EXPECT_EQ(timer.poll(), 1); }).join();
  CUgraph graph = nullptr;
  ASSERT_EQ(cuStreamEndCapture(stream, &graph), CUDA_SUCCESS);
  for (int replay = 0; replay < 3; ++replay) {
    const TimedBlock block = timer.wrap("replay");
    cuGraphLaunch(reinterpret_cast<CUgraphExec>(graph), stream);
  }
  deliver_all();
  EXPECT_THAT(reports, ElementsAre(Pair("before", 1), Pair("replay", 4), Pair("replay", 4),
                                   Pair("replay", 4)));
  EXPECT_EQ(timer.counts().skipped, 1);
}

TEST_F(CudaOnTheDouble, DoesNotHarmAGraphCaptureOfAnotherStream) {
  CUstream captured = stream_on(0, CU_STREAM_DEFAULT);
  TimedBlock straddling = timer.wrap("straddling", cuda_stream(captured));
  cuStreamBeginCapture(captured, CU_STREAM_CAPTURE_MODE_GLOBAL);
  straddling.end();
  run_block("legacy", nullptr, 1);
  run_block("beside", stream, 2);
  deliver_all();
  CUgraph graph = nullptr;
  EXPECT_EQ(cuStreamEndCapture(captured, &graph), CUDA_SUCCESS);
  EXPECT_THAT(reports, ElementsAre(Pair("beside", 2)));
  EXPECT_EQ(timer.counts().skipped, 2);
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  cuThreadExchangeStreamCaptureMode(&mode);
  EXPECT_EQ(mode, CU_STREAM_CAPTURE_MODE_GLOBAL);
}

TEST_F(CudaOnTheDouble, DeliversAfterItsStreamIsDestroyed) {
  run_block("last", stream, 3);
  cuStreamDestroy(stream);
  deliver_all();
  EXPECT_THAT(reports, ElementsAre(Pair("last", 3)));
}

TEST_F(CudaOnTheDouble, AStepsEndNeverTouchesAStreamThatMayBeDestroyed) {
  Recorder recorder;
  recorder.section("forward", cuda_stream(stream)).end();
  cuStreamDestroy(stream);
  recorder.step();
  double_finish_work();
  const Snapshot snapshot = recorder.snapshot();
  EXPECT_EQ(snapshot.steps.pending, 0);
  EXPECT_EQ(snapshot.dropped.device_errors, 0);
}

TEST_F(CudaOnTheDouble, StepsAreStillTimedAfterAFaultOfAnotherDevice) {
  Recorder recorder;
  recorder.section("faults", cuda_stream(stream)).end();
  double_fault();
  recorder.section("healthy", cuda_stream(stream_on(1))).end();
  ::testing::internal::CaptureStderr();
  recorder.step();
  double_finish_work();
  const Snapshot snapshot = recorder.snapshot();
  EXPECT_THAT(::testing::internal::GetCapturedStderr(), HasSubstr("CUDA_ERROR_ILLEGAL_ADDRESS"));
  EXPECT_EQ(snapshot.dropped.device_errors, 1);
  EXPECT_EQ(snapshot.at({"healthy"}).device.count(), 1);
  EXPECT_EQ(snapshot.device_pending + snapshot.steps.pending, 0);
}

TEST_F(CudaOnTheDouble, KeepsTheOtherDeviceAfterAFault) {
  run_block("faults", stream, 1);
  double_fault();
  run_block("healthy", stream_on(1), 2);
  ::testing::internal::CaptureStderr();
  deliver_all();
  EXPECT_THAT(::testing::internal::GetCapturedStderr(), HasSubstr("CUDA_ERROR_ILLEGAL_ADDRESS"));
  EXPECT_THAT(reports, ElementsAre(Pair("healthy", 2)));
  EXPECT_EQ(timer.counts(), (TimerCounts{.delivered = 1, .failed = 1}));
}

#ifndef OLD_DRIVER
TEST_F(CudaOnTheDouble, NeverTouchesWhatAResetDestroyed) {
  const Stream legacy = cuda_stream();
  run_block("pooled", nullptr, 1);
  deliver_all();
  run_block("pooled again", nullptr, 1);
  run_block("lost", nullptr, 1);
  cuDevicePrimaryCtxReset(0);
  use_device(0);
  timer.wrap("dead stream").end();
  {
    const TimedBlock block = timer.wrap("after", legacy);
    double_launch(nullptr, 6);
  }
  deliver_all();
  EXPECT_THAT(reports, ElementsAre(Pair("pooled", 1), Pair("after", 6)));
  EXPECT_EQ(timer.counts(), (TimerCounts{.delivered = 2, .failed = 3}));
}
#endif

TEST_F(CudaOnTheDouble, SaysWhyItIsMissingAfterAFork) {
  run_block("parent", stream, 1);
  in_forked_child([&] {
    timer.wrap("child").end();
    return timer.flush() == 0 &&
           error_of([] { return cuda_stream(); }).find("forked") != std::string::npos;
  });
  deliver_all();
  EXPECT_THAT(reports, ElementsAre(Pair("parent", 1)));
}

TEST_F(CudaOnTheDouble, ReadsAndResetsThePoolsPeak) {
  double_use_pool(5'000'000'000);
  const auto peak = [&] {
    return peak_memory(cuda_stream(stream)).value_or(PeakMemory{.bytes = 1, .source = ""});
  };
  EXPECT_EQ(peak().bytes, 5'000'000'000);
  EXPECT_THAT(peak().source, HasSubstr("memory pool"));
  reset_peak_memory(cuda_stream(stream));
  EXPECT_EQ(peak().bytes, 0);
}

TEST_F(CudaOnTheDouble, EmptiesTheCacheWithTwiceItsSize) {
  {
    const TimedBlock block = timer.wrap("sweep");
    EXPECT_TRUE(cuda_stream(stream).backend().evict_cache());
  }
  deliver_all();
  EXPECT_THAT(reports,
              ElementsAre(Pair("sweep", 100)));  // the double fills a megabyte a millisecond
}

// The double ends the process with a failure when it is called after its teardown.
TEST(CudaOnTheDoubleAtExit, IsNotCalledByStaticTimersOrTheLastFlush) {
  static std::optional<DeviceTimer<>> timer;
  static const ScratchFolder folder;
  start(folder.path());
  timer.emplace(nullptr, cuda_stream());  // also starts the driver, which nobody else has
  timer->wrap().end();
  {
    STEPWATCH_DEVICE_SECTION("pending", cuda_stream());
  }
  EXPECT_EQ(timer->counts().pending, 1);
  EXPECT_EQ(snapshot().device_pending, 1);
}

TEST(PeaksOnTheDouble, FindingTheDeviceLeavesTheDriverUnstarted) {
  EXPECT_FALSE(find_peak(local_device()).device.empty());
  int count = 0;
  EXPECT_EQ(cuDeviceGetCount(&count), CUDA_ERROR_NOT_INITIALIZED);
}

TEST(PeaksOnTheDouble, ARunIsHeldToTheDeviceThatTheJobStarted) {
  Recorder recorder;
  CudaOnTheDouble::use_device(1);
  recorder.work({.flops = 1});
  recorder.step();
  EXPECT_THAT(format_table(recorder.snapshot()), HasSubstr("NVIDIA L4"));
  std::thread([] { EXPECT_EQ(local_device(), "NVIDIA L4"); }).join();
  EXPECT_EQ(peak_tflops("cuda:0", "fp16"), 65);
  EXPECT_EQ(peak_tflops("cuda:2", "fp16"), std::nullopt);
  EXPECT_STREQ(double_broken_rules(), "");
}

TEST(TheDouble, NoticesAWaitAndAPollThatBreaksAGraphCapture) {
  CUstream stream = CudaOnTheDouble::stream_on(0);
  CUevent event = nullptr;
  cuEventCreate(&event, 0);
  cuEventRecord(event, stream);
  EXPECT_EQ(cuEventQuery(event), CUDA_ERROR_NOT_READY);
  cuEventSynchronize(event);
  cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
  std::thread([&] { cuEventQuery(event); }).join();
  CUgraph graph = nullptr;
  EXPECT_EQ(cuStreamEndCapture(stream, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  EXPECT_STREQ(double_broken_rules(),
               "the host waited for an event\nan unsafe call was made during a capture\n");
}

}  // namespace
}  // namespace stepwatch::test
