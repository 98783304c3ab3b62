// All the sensors of this process: the host's, and those of the GPU that it uses.
#pragma once

#include <cstdint>
#include <filesystem>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "data/observations.hpp"
#include "system/nvml.hpp"
#include "system/started_drivers.hpp"

namespace stepwatch::detail {

// Reads the kernel's files. `root` lets a test supply them.
class HostSensors {
 public:
  explicit HostSensors(std::filesystem::path root = "/");

  // What the kernel does not give stays absent. `thread` is the kernel's id of the stepping thread.
  void read(std::uint64_t thread, SensorReading& into) const;

 private:
  std::filesystem::path root_;
  std::filesystem::path throttling_;  // cpu.stat of the cgroup with the tightest quota
  double cores_ = 0;
};

class ProcessSensors {
 public:
  // For the application's threads, since only they have its context. It never waits.
  void look_for_gpu(bool unless_known) {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock.owns_lock() || (unless_known && gpu_uuid_)) return;
    if (auto uuid = cuda_uuid_in_use()) gpu_uuid_ = std::move(uuid);
  }

  // For one thread. `stepping_thread` is the kernel's id, or 0.
  void read(std::uint64_t stepping_thread, SensorReading& into) {
    std::unique_lock lock(mutex_);
    const std::optional<std::string> uuid = gpu_uuid_;
    lock.unlock();
    if (uuid && uuid != opened_uuid_) gpu_ = GpuSensors::open(*(opened_uuid_ = uuid));
    (host_ ? *host_ : host_.emplace()).read(stepping_thread, into);
    if (gpu_) gpu_->read(into);
  }

 private:
  std::mutex mutex_;
  std::optional<std::string> gpu_uuid_;

  // The reading thread's.
  std::optional<HostSensors> host_;
  std::optional<std::string> opened_uuid_;
  std::optional<GpuSensors> gpu_;
};

}  // namespace stepwatch::detail
