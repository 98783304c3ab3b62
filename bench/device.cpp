// What a device interval costs the host, against the bare OpenCL calls that it makes.
#include <array>
#include <chrono>
#include <stepwatch/stepwatch.hpp>
#include <thread>
#include <vector>

#include "../tests/cpp/opencl_rig.hpp"
#include "ratios.hpp"
#include "scratch_capture.hpp"

namespace {

using benchmark::State;
using stepwatch::test::OpenClRig;

constexpr int kBatch = 256;

// The queue is held while a batch is launched, as by a device that runs behind its host, and has
// finished before the batch is read. So every case makes the same calls, and none waits.
template <class Launch, class Read>
auto in_batches(const OpenClRig& rig, Launch launch, Read read) {
  return [&rig, launch, read](State& state) {
    while (state.KeepRunningBatch(kBatch)) {
      cl_event gate = rig.hold();
      for (int interval = 0; interval < kBatch; ++interval) launch();
      state.PauseTiming();
      OpenClRig::release(gate);
      clFinish(rig.queue);
      state.ResumeTiming();
      read();
    }
  };
}

class BareCalls {
 public:
  explicit BareCalls(cl_command_queue queue) : queue_(queue) { pending_.reserve(kBatch); }

  void launch() {
    for (cl_event& marker : pending_.emplace_back())
      clEnqueueMarkerWithWaitList(queue_, 0, nullptr, &marker);
    query(pending_.front()[1]);
  }

  void read() {
    for (const auto& markers : pending_) {
      query(markers[1]);
      for (cl_event marker : markers) {
        benchmark::DoNotOptimize(OpenClRig::profiled_ns(marker, CL_PROFILING_COMMAND_END));
        clReleaseEvent(marker);
      }
    }
    pending_.clear();
  }

 private:
  void query(cl_event marker) {
    cl_int status = 0;
    clGetEventInfo(marker, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, nullptr);
    if (status == CL_QUEUED) clFlush(queue_);
  }

  cl_command_queue queue_;
  std::vector<std::array<cl_event, 2>> pending_;
};

}  // namespace

int main() {  // NOLINT(bugprone-exception-escape): a benchmark may just end
  const OpenClRig rig;
  const bench::ScratchCapture capture;
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
  const stepwatch::Stream stream = stepwatch::opencl_queue(rig.queue);
  BareCalls bare(rig.queue);
  stepwatch::DeviceTimer<int> timer(
      [](stepwatch::Seconds time, int /*metadata*/) { benchmark::DoNotOptimize(time); }, stream);

  bench::print_ratios(
      "Host cost on OpenCL, capture on",
      {{"the bare event calls", in_batches(
                                    rig, [&] { bare.launch(); }, [&] { bare.read(); })},
       {"DeviceTimer interval",
        in_batches(
            rig, [&] { timer.wrap(1).end(); }, [&] { timer.poll(); }),
        1.2},
       {"device section, with its host part",
        in_batches(
            rig, [&] { STEPWATCH_DEVICE_SECTION("kernel", stream); }, [] { stepwatch::step(); }),
        1.2},
       // The section between them keeps them from sharing an event.
       {"the same, not back to back",
        in_batches(
            rig,
            [&] {
              {
                STEPWATCH_DEVICE_SECTION("kernel", stream);
              }
              STEPWATCH_SECTION("host");
            },
            [] { stepwatch::step(); }),
        1.2}},
      false);

  // An interval that was lost would have been cheap.
  const bool whole =
      timer.counts() == stepwatch::TimerCounts{.delivered = timer.counts().delivered};
  const stepwatch::Snapshot snapshot = stepwatch::snapshot();
  const stepwatch::SectionStats& kernel = snapshot.at({"kernel"});
  return whole && kernel.device.count() == kernel.count() ? 0 : 1;
}
