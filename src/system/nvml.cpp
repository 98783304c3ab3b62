#include "system/nvml.hpp"

#include <stepwatch/error.hpp>
#include <utility>

namespace stepwatch::detail {
namespace {

constexpr int kSmClock = 1;
constexpr int kMemoryClock = 2;
constexpr int kDieSensor = 0;

using Wide = unsigned long long;

struct NvmlMemory {
  Wide total;
  Wide free;
  Wide used;
};

struct NvmlUtilization {
  unsigned gpu;
  unsigned memory;
};

template <class Number>
std::optional<double> scaled_by(std::optional<Number> value, double unit = 1) {
  return value ? std::optional(static_cast<double>(*value) * unit) : std::nullopt;
}

}  // namespace

GpuSensors::GpuSensors(SharedLibrary library, void* device)
    : library_(std::move(library)), device_(device) {}

// Every call gives 0 for success. NVML is never shut down: the job may be using it too.
std::optional<GpuSensors> GpuSensors::open(const std::string& uuid) {
  try {
    SharedLibrary library("libnvidia-ml.so.1", "NVML is missing");
    int (*start)() = nullptr;
    int (*find)(const char*, void**) = nullptr;
    library.require("nvmlInit_v2", start);
    library.require("nvmlDeviceGetHandleByUUID", find);
    void* device = nullptr;
    if (start() != 0 || find(uuid.c_str(), &device) != 0) return std::nullopt;
    return GpuSensors(std::move(library), device);
  } catch (const Error&) {
    return std::nullopt;
  }
}

template <class Value, class... Arguments>
std::optional<Value> GpuSensors::ask(const char* function, Arguments... arguments) const {
  int (*call)(void*, Arguments..., Value*) = nullptr;
  Value value{};
  const bool answered = library_.find(function, call) && call(device_, arguments..., &value) == 0;
  return answered ? std::optional(value) : std::nullopt;
}

void GpuSensors::read(SensorReading& into) const {
  into.set(Sensor::gpu_clock, scaled_by(ask<unsigned>("nvmlDeviceGetClockInfo", kSmClock)));
  into.set(Sensor::gpu_memory_clock,
           scaled_by(ask<unsigned>("nvmlDeviceGetClockInfo", kMemoryClock)));
  auto reasons = ask<Wide>("nvmlDeviceGetCurrentClocksEventReasons");
  if (!reasons) reasons = ask<Wide>("nvmlDeviceGetCurrentClocksThrottleReasons");  // its old name
  into.set(Sensor::gpu_throttle, scaled_by(reasons));
  into.set(Sensor::gpu_temperature,
           scaled_by(ask<unsigned>("nvmlDeviceGetTemperature", kDieSensor)));
  into.set(Sensor::gpu_power, scaled_by(ask<unsigned>("nvmlDeviceGetPowerUsage"), 1e-3));
  into.set(Sensor::gpu_energy, scaled_by(ask<Wide>("nvmlDeviceGetTotalEnergyConsumption"), 1e-3));
  if (const auto memory = ask<NvmlMemory>("nvmlDeviceGetMemoryInfo"))
    into.set(Sensor::gpu_memory, static_cast<double>(memory->used));
  if (const auto percent = ask<NvmlUtilization>("nvmlDeviceGetUtilizationRates"))
    into.set(Sensor::gpu_busy, percent->gpu / 100.0);
}

}  // namespace stepwatch::detail
