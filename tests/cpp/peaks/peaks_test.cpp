// Peaks: the table, the measuring kernels, and what is read from /proc and /sys. The files here are
// test doubles of the kernel's, and no evidence about hardware.
#include <numeric>

#include "peaks/device_table.hpp"
#include "peaks/measure/measure_kernels.hpp"
#include "peaks/measure/measure_rounds.hpp"
#include "support.hpp"
#include "system/host.hpp"
#include "system/nvidia_gpus.hpp"
#include "system/started_drivers.hpp"

namespace stepwatch::test {
namespace {

using ::testing::Each;
using ::testing::IsEmpty;

// NOLINTBEGIN(concurrency-mt-unsafe): each test has a process of its own
void set_variable(const char* name, const std::string& value) { setenv(name, value.c_str(), 1); }
void unset_variable(const char* name) { unsetenv(name); }
// NOLINTEND(concurrency-mt-unsafe)

TEST(DeviceTable, EveryRowHasSourcesAndIsFoundByItsOwnName) {
  ASSERT_GT(detail::device_table().size(), 60);
  for (const detail::DeviceRow& row : detail::device_table()) {
    EXPECT_FALSE(row.sources.empty()) << row.name;
    EXPECT_THAT(detail::rows_named(row.name), ElementsAre(&row)) << row.name;
  }
}

TEST(DeviceTable, AmdDevicesAreToldApartByTheirComputeUnits) {
  const auto rate = [](const char* name, unsigned units) {
    return peak_tflops(detail::amd_gpu_name(name, units));
  };
  EXPECT_EQ(rate("AMD Instinct MI250X/MI250", 110), 191.5);
  EXPECT_EQ(rate("AMD Instinct MI250X/MI250", 104), 181.05);
  EXPECT_EQ(rate("AMD Instinct MI300X", 304), 1307.4);
  EXPECT_EQ(rate("AMD Instinct MI300X", 38), std::nullopt);
}

TEST(CpuKernels, DoTheFlopsAndReadTheBytesThatTheyAreCreditedWith) {
  std::vector<std::uint64_t> words(8 * detail::kReadGranule);
  std::iota(words.begin(), words.end(), 1);
  const std::vector<detail::CpuKernel> kernels = detail::supported_cpu_kernels();
  EXPECT_EQ(kernels.back().name, "portable");
  for (const detail::CpuKernel& kernel : kernels) {
    EXPECT_EQ(2 * kernel.multiply_add(1000), 1000 * kernel.flops_per_pass) << kernel.name;
    EXPECT_EQ(kernel.read(words), words.size() * (words.size() + 1) / 2) << kernel.name;
  }
}

TEST(MeasuringRounds, ThreadsThatTakeTurnsOnACoreAreNotAddedUp) {
  std::vector<detail::RoundLog> logs(2, detail::RoundLog(1s, 2));
  logs[0].credit(100, 0s, 1s);
  logs[1].credit(100, 1s, 2s);
  EXPECT_EQ(detail::RoundLog::best_of(logs).rate, 100);
  logs[0].credit(40, 1500ms, 2500ms);  // half of it falls after the last round
  EXPECT_EQ(detail::RoundLog::best_of(logs).rate, 120);
}

TEST(MeasuringRounds, TimeOffTheCoreIsNoticed) {
  std::vector<detail::RoundLog> logs(1, detail::RoundLog(4ms, 1));
  logs[0].credit(1, 0us, 500us);
  logs[0].credit(1, 500us, 1000us);
  logs[0].credit(1, 1ms, 4ms);
  EXPECT_NEAR(detail::RoundLog::best_of(logs).stalled, 0.75, 1e-9);
}

TEST(MeasuredPeak, IsRememberedOnlyWhenAsked) {
  const ScratchFolder cache;
  set_variable("STEPWATCH_CACHE_DIR", cache.path());
  EXPECT_GT(measure_peak({.budget = 200ms, .remember = false}).flops, 0);
  EXPECT_EQ(find_peak("cpu").flops, std::nullopt);
  const Peak measured = measure_peak({.budget = 200ms});
  EXPECT_EQ(find_peak("cpu").flops, measured.flops);
  EXPECT_EQ(find_peak("cpu").flops_source, "measured");
  EXPECT_THAT(error_of([] { return measure_peak({.budget = 0s}); }), HasSubstr("budget"));
}

class OnSystemFiles : public ::testing::Test {
 public:
  void SetUp() override {
    for (const char* name : {"CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "NVIDIA_VISIBLE_DEVICES",
                             "KUBERNETES_SERVICE_HOST"}) {
      unset_variable(name);
    }
  }

  void put(const std::string& file, const std::string& text = "") const {
    create_directories((root / file).parent_path());
    write_bytes(root / file, text + "\n");
  }

  void add_gpu(const std::string& minor, const std::string& model) const {
    put("proc/driver/nvidia/gpus/0000:0" + minor + ":00.0/information",
        "Model: \t\t " + model + "\nGPU UUID: \t GPU-" + minor + "abc\nDevice Minor: \t " + minor);
  }

  ScratchFolder folder;
  std::filesystem::path root = folder.path();
};

TEST_F(OnSystemFiles, AMachineThatSaysNothingHasNoLimitsAndNoGpus) {
  EXPECT_THAT(detail::visible_gpu_names(root), IsEmpty());
  EXPECT_EQ(detail::cpu_quota(root), std::nullopt);
  EXPECT_EQ(detail::free_memory(root), std::nullopt);
}

TEST_F(OnSystemFiles, UnlikeGpusAreNamedOnlyWhereTheirOrderIsKnown) {
  add_gpu("0", "Tesla T4");
  add_gpu("1", "NVIDIA L4");
  EXPECT_THAT(detail::gpu_names(root), ElementsAre("Tesla T4", "NVIDIA L4"));
  EXPECT_THAT(detail::visible_gpu_names(root), Each("NVIDIA L4 or Tesla T4"));
  set_variable("CUDA_VISIBLE_DEVICES", "GPU-1a");
  EXPECT_THAT(detail::visible_gpu_names(root), ElementsAre("NVIDIA L4"));
  set_variable("CUDA_DEVICE_ORDER", "PCI_BUS_ID");
  set_variable("CUDA_VISIBLE_DEVICES", "1, 0,7,1");
  EXPECT_THAT(detail::visible_gpu_names(root), ElementsAre("NVIDIA L4", "Tesla T4"));
  set_variable("CUDA_VISIBLE_DEVICES", "");
  EXPECT_THAT(detail::visible_gpu_names(root), IsEmpty());
}

TEST_F(OnSystemFiles, AContainerHasOnlyTheGpusThatItWasGiven) {
  add_gpu("0", "Tesla T4");
  add_gpu("1", "NVIDIA L4");
  put(".dockerenv");
  put("dev/nvidia1");
  EXPECT_THAT(detail::visible_gpu_names(root), ElementsAre("NVIDIA L4"));
}

TEST_F(OnSystemFiles, ASlicedGpuHasNoPeak) {
  add_gpu("0", "NVIDIA A100-SXM4-40GB");
  EXPECT_EQ(peak_tflops(detail::visible_gpu_names(root).at(0)), 312);
  put("proc/driver/nvidia/capabilities/gpu0/mig/gi1/access");
  const Peak peak = find_peak(detail::visible_gpu_names(root).at(0));
  EXPECT_EQ(peak.flops, std::nullopt);
  EXPECT_THAT(peak.hint, HasSubstr("MIG slice"));
}

TEST_F(OnSystemFiles, TheTightestQuotaOfAnyGroupAboveTheProcessCounts) {
  put("proc/self/cgroup", "0::/pod/job\n3:cpu,cpuacct:/old");
  put("sys/fs/cgroup/pod/job/cpu.max", "max 100000");
  put("sys/fs/cgroup/cpu/old/cpu.cfs_quota_us", "-1");
  put("sys/fs/cgroup/cpu/old/cpu.cfs_period_us", "100000");
  EXPECT_EQ(detail::cpu_quota(root), std::nullopt);
  put("sys/fs/cgroup/pod/cpu.max", "250000 100000");
  EXPECT_EQ(detail::cpu_quota(root), 2.5);
  put("sys/fs/cgroup/cpu/old/cpu.cfs_quota_us", "50000");
  EXPECT_EQ(detail::cpu_quota(root), 0.5);
}

TEST_F(OnSystemFiles, FreeMemoryKeepsToTheGroupsLimitAndCountsItsPageCache) {
  put("proc/meminfo", "MemAvailable:  1000 kB");
  EXPECT_EQ(detail::free_memory(root), 1024000);
  put("proc/self/cgroup", "0::/");
  put("sys/fs/cgroup/memory.max", "9000");
  put("sys/fs/cgroup/memory.current", "8000");
  put("sys/fs/cgroup/memory.stat", "anon 5000\ninactive_file 3000");
  EXPECT_EQ(detail::free_memory(root), 4000);
}

TEST_F(OnSystemFiles, SharedCoresAndCachesAreCountedOnce) {
  for (int core = 0; core < 4; ++core) {
    const std::string cpu = "sys/devices/system/cpu/cpu" + std::to_string(core);
    const std::string siblings = core < 2 ? "0-1" : "2-3";
    put(cpu + "/topology/thread_siblings_list", siblings);
    put(cpu + "/cache/index2/shared_cpu_list", siblings);
    put(cpu + "/cache/index2/size", "1K");
    put(cpu + "/cache/index3/shared_cpu_list", "0-3");
    put(cpu + "/cache/index3/size", "30K");
  }
  const detail::CoreLayout layout = detail::layout_of({0, 1, 2, 3}, root);
  EXPECT_EQ(layout.physical_cores, 2);
  EXPECT_EQ(layout.cache_bytes, 32 * 1024);
}

}  // namespace
}  // namespace stepwatch::test
