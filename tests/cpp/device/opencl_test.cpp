// These run on a real OpenCL implementation: PoCL, in CI.
#include "opencl_rig.hpp"
#include "support.hpp"

namespace stepwatch::test {
namespace {

TEST(OpenCl, AgreesWithTheKernelsOwnProfilingWithinTwoPercent) {
  OpenClRig rig;
  clReleaseEvent(rig.launch(1));  // the first launch compiles
  Reports reports;
  DeviceTimer<> timer(reports.reporter(), opencl_queue(rig.queue));
  // Both figures are of the same launch, and with the queue held the host's pace is in neither.
  std::vector<cl_event> kernels;
  cl_event gate = rig.hold();
  while (kernels.size() < 9) {
    const TimedBlock block = timer.wrap();
    kernels.push_back(rig.launch(10'000'000));
  }
  OpenClRig::release(gate);
  ASSERT_EQ(timer.flush(), kernels.size());

  std::vector<double> ratios;
  for (cl_event kernel : kernels) {
    const cl_ulong ns = OpenClRig::profiled_ns(kernel, CL_PROFILING_COMMAND_END) -
                        OpenClRig::profiled_ns(kernel, CL_PROFILING_COMMAND_START);
    ratios.push_back(reports.at(ratios.size()).second * 1e6 / static_cast<double>(ns));
    clReleaseEvent(kernel);
  }
  std::ranges::sort(ratios);
  std::cout << "timed / profiled: " << ratios.front() << " to " << ratios.back() << ", median "
            << ratios[4] << '\n';
  EXPECT_NEAR(ratios[4], 1, 0.02);
}

TEST(OpenCl, SectionsThatAreBackToBackKeepTheirOwnWork) {
  OpenClRig rig;
  clReleaseEvent(rig.launch(1));
  const Stream stream = opencl_queue(rig.queue);
  Recorder recorder;
  wait_for_calibration();
  cl_event gate = rig.hold();
  for (int round = 0; round < 21; ++round) {
    {
      const DeviceSection section = recorder.section("kernel", stream);
      clReleaseEvent(rig.launch(1'000'000));
    }
    recorder.section("just after it", stream).end();
    clReleaseEvent(rig.launch(1'000'000));
    recorder.section("after an untimed one", stream).end();
  }
  OpenClRig::release(gate);
  recorder.wait_for_devices();
  const Snapshot snapshot = recorder.snapshot();
  const double kernel_ms = ms(snapshot.at({"kernel"}).device.percentile(50));
  for (const char* empty : {"just after it", "after an untimed one"}) {
    EXPECT_EQ(snapshot.at({empty}).device.count(), 21);
    EXPECT_LT(ms(snapshot.at({empty}).device.percentile(50)), kernel_ms / 10);
  }
}

TEST(OpenCl, TimersReturnWhileTheQueueIsHeld) {
  OpenClRig rig;
  const Stream stream = opencl_queue(rig.queue);
  Reports reports;
  DeviceTimer<> timer(reports.reporter(), stream);
  Recorder recorder;
  cl_event gate = rig.hold();
  for (const char* name : {"a", "b"}) {
    const TimedBlock block = timer.wrap(name);
    const DeviceSection section = recorder.section("kernel", stream);
    clReleaseEvent(rig.launch(1000));
  }
  recorder.step();
  EXPECT_EQ(timer.poll(), 0);
  EXPECT_EQ(recorder.snapshot().device_pending, 2);

  OpenClRig::release(gate);
  while (timer.counts().pending > 0) timer.poll();  // polling alone must get there
  EXPECT_THAT(reports, ElementsAre(::testing::Key("a"), ::testing::Key("b")));
  EXPECT_EQ(recorder.snapshot().at({"kernel"}).device.count(), 2);
  EXPECT_EQ(stream, opencl_queue(rig.queue));
  EXPECT_TRUE(stream.backend().evict_cache());
}

TEST(OpenCl, RefusesAQueueThatCannotBeTimed) {
  const auto error_for = [](cl_command_queue_properties properties) {
    return error_of([&] { return opencl_queue(OpenClRig(properties).queue); });
  };
  EXPECT_THAT(error_for(0), HasSubstr("CL_QUEUE_PROFILING_ENABLE"));
  EXPECT_THAT(error_for(CL_QUEUE_PROFILING_ENABLE | CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE),
              HasSubstr("out of order"));
  EXPECT_THAT(error_of([] { return opencl_queue(nullptr); }), HasSubstr("null"));
}

}  // namespace
}  // namespace stepwatch::test
