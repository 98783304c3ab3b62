#include "system/process_sensors.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <fstream>

#include "base/system_files.hpp"
#include "system/host.hpp"

namespace stepwatch::detail {
namespace {

std::optional<double> word_of(std::string_view line, std::size_t place, double unit) {
  std::vector<std::string_view> words = split_at(line, ' ');
  std::erase(words, "");
  const auto number = place < words.size() ? leading_number(words[place]) : std::nullopt;
  return number ? std::optional(*number * unit) : std::nullopt;
}

std::optional<double> throttled_seconds(const std::filesystem::path& statistics) {
  if (const auto us = number_in(statistics, "throttled_usec", ' ')) return *us * 1e-6;
  if (const auto ns = number_in(statistics, "throttled_time", ' '))
    return *ns * 1e-9;  // cgroups v1
  return std::nullopt;
}

double seconds_of(const timeval& time) {
  return static_cast<double>(time.tv_sec) + (static_cast<double>(time.tv_usec) / 1e6);
}

}  // namespace

HostSensors::HostSensors(std::filesystem::path root)
    : root_(std::move(root)), throttling_(cpu_quota_group(root_)) {
  if (!throttling_.empty()) throttling_ /= "cpu.stat";
  std::ifstream statistics(root_ / "proc/stat");
  for (std::string line; std::getline(statistics, line) && line.starts_with("cpu");) {
    if (!line.starts_with("cpu ")) ++cores_;
  }
}

void HostSensors::read(std::uint64_t thread, SensorReading& into) const {
  if (rusage usage{}; getrusage(RUSAGE_SELF, &usage) == 0) {
    into.set(Sensor::cpu, seconds_of(usage.ru_utime) + seconds_of(usage.ru_stime));
    into.set(Sensor::switches, static_cast<double>(usage.ru_nivcsw));
    into.set(Sensor::major_faults, static_cast<double>(usage.ru_majflt));
  }
  const std::filesystem::path own = root_ / "proc/self";
  into.set(Sensor::cpu_wait,
           word_of(first_line_of(own / "task" / std::to_string(thread) / "schedstat"), 1, 1e-9));
  into.set(Sensor::resident,
           word_of(first_line_of(own / "statm"), 1, static_cast<double>(sysconf(_SC_PAGESIZE))));
  if (cores_ > 0) {
    const std::string machine = first_line_of(root_ / "proc/stat");
    const double tick_s = 1 / (static_cast<double>(sysconf(_SC_CLK_TCK)) * cores_);
    into.set(Sensor::io_wait, word_of(machine, 5, tick_s));
    into.set(Sensor::steal, word_of(machine, 8, tick_s));
  }
  if (!throttling_.empty()) into.set(Sensor::throttled, throttled_seconds(throttling_));
}

}  // namespace stepwatch::detail
