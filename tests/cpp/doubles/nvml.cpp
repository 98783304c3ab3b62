// A test double of NVML, built against the real header so that its signatures are the real ones.
#include <nvml.h>

#include <array>
#include <atomic>
#include <string_view>

#include "nvml_controls.h"

// NOLINTBEGIN(readability-identifier-naming): the names are NVML's
struct nvmlDevice_st {
  std::string_view uuid;
  std::atomic<unsigned> clock_mhz;
  std::atomic<unsigned long long> reasons;
};

namespace {

constinit std::array<nvmlDevice_st, 2> gpus{
    {{"GPU-a0a1a2a3-a4a5-a6a7-a8a9-aaabacadaeaf", 1980, 0},
     {"GPU-00010203-0405-0607-0809-0a0b0c0d0e0f", 1590, 0}}};
std::atomic<bool> started{false};

template <class Value>
nvmlReturn_t give(Value* into, Value value) {
  *into = value;
  return started.load() ? NVML_SUCCESS : NVML_ERROR_UNINITIALIZED;
}

}  // namespace

void nvml_double_throttle(unsigned clock_mhz, unsigned long long reasons) {
  gpus[0].clock_mhz.store(clock_mhz);
  gpus[0].reasons.store(reasons);
}

nvmlReturn_t nvmlInit_v2() {
  started.store(true);
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char* uuid, nvmlDevice_t* device) {
  for (nvmlDevice_st& gpu : gpus) {
    if (gpu.uuid == uuid) return give(device, &gpu);
  }
  return NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned* clock) {
  if (type == NVML_CLOCK_MEM) return give(clock, 2619U);
  return type == NVML_CLOCK_SM ? give(clock, device->clock_mhz.load())
                               : NVML_ERROR_INVALID_ARGUMENT;
}

// Only the older of its two names.
nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t device,
                                                       unsigned long long* clocksThrottleReasons) {
  return give(clocksThrottleReasons, device->reasons.load() | nvmlClocksEventReasonGpuIdle);
}

nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t /*device*/, nvmlTemperatureSensors_t sensorType,
                                      unsigned* temp) {
  return sensorType == NVML_TEMPERATURE_GPU ? give(temp, 61U) : NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t /*device*/, unsigned* power) {
  return give(power, 350'500U);
}

nvmlReturn_t nvmlDeviceGetTotalEnergyConsumption(nvmlDevice_t /*device*/,
                                                 unsigned long long* /*energy*/) {
  return NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t /*device*/, nvmlMemory_t* memory) {
  return give(memory, nvmlMemory_t{.total = 80, .free = 50, .used = 30});
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t /*device*/,
                                           nvmlUtilization_t* utilization) {
  return give(utilization, nvmlUtilization_t{.gpu = 75, .memory = 20});
}
// NOLINTEND(readability-identifier-naming)
