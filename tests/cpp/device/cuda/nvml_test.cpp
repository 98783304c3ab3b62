// A GPU's sensors against test doubles of NVML and the driver. These show nothing about hardware.
#include "system/nvml.hpp"

#include "doubles/cuda_driver.h"
#include "doubles/nvml_controls.h"
#include "support.hpp"
#include "system/started_drivers.hpp"

namespace stepwatch::test {
namespace {

using detail::Sensor;

void use_second_gpu() {
  CUcontext context = nullptr;
  cuInit(0);
  cuDevicePrimaryCtxRetain(&context, 1);
  cuCtxSetCurrent(context);
}

TEST(NvmlOnTheDouble, ReadsTheGpuThatCudaUsesWhateverItsIndex) {
  EXPECT_EQ(detail::cuda_uuid_in_use(), std::nullopt);
  use_second_gpu();
  nvml_double_throttle(1410, 0x40);
  detail::SensorReading reading;
  if (const auto gpu = detail::GpuSensors::open(detail::cuda_uuid_in_use().value_or("")))
    gpu->read(reading);
  EXPECT_EQ(reading.get(Sensor::gpu_clock), 1410);
  EXPECT_EQ(reading.get(Sensor::gpu_memory_clock), 2619);
  EXPECT_EQ(reading.get(Sensor::gpu_throttle), 0x41);
  EXPECT_EQ(reading.get(Sensor::gpu_temperature), 61);
  EXPECT_EQ(reading.get(Sensor::gpu_power), 350.5);
  EXPECT_EQ(reading.get(Sensor::gpu_memory), 30);
  EXPECT_EQ(reading.get(Sensor::gpu_busy), 0.75);
  EXPECT_EQ(reading.get(Sensor::gpu_energy), std::nullopt);
  EXPECT_FALSE(detail::GpuSensors::open("GPU-unknown"));
}

TEST(NvmlOnTheDouble, ReachesTheRunFileFromTheWatchingThread) {
  use_second_gpu();
  const ScratchFolder folder;
  Recorder recorder;
  recorder.start(folder.path());
  std::vector<SensorSample> samples;
  for (int attempt = 0; attempt < 600 && samples.empty(); ++attempt) {
    recorder.step();
    std::this_thread::sleep_for(50ms);
    recorder.flush();
    samples = read_sensors(read_run(folder.path()).processes.front());
  }
  ASSERT_FALSE(samples.empty());
  EXPECT_EQ(samples.front().values.at("gpu_clock_mhz"), 1980);
}

TEST(NvmlOnTheDouble, IsReadInAJobWithNoStepsThatStartsItsGpuLate) {
  const ScratchFolder folder;
  Recorder recorder;
  recorder.start(folder.path());
  use_second_gpu();
  {
    const auto section = recorder.section("kernel", cuda_stream());
  }
  bool has_gpu = false;
  for (int attempt = 0; attempt < 600 && !has_gpu; ++attempt) {
    std::this_thread::sleep_for(50ms);
    recorder.flush();
    for (const SensorSample& sample : read_sensors(read_run(folder.path()).processes.front()))
      has_gpu = sample.values.contains("gpu_clock_mhz");
  }
  EXPECT_TRUE(has_gpu);
}

}  // namespace
}  // namespace stepwatch::test
