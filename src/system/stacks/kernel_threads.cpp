#include "system/stacks/kernel_threads.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <charconv>
#include <cstdio>
#include <ctime>
#include <numeric>
#include <span>
#include <string>
#include <string_view>

#include "base/thread_id.hpp"
namespace stepwatch::detail {
namespace {

// The kernel's encoding of a thread's CPU clock.
constexpr clockid_t cpu_clock_of(std::uint32_t thread) {
  return static_cast<clockid_t>((~thread << 3U) | 6U);
}

std::string_view read_thread_file(std::uint32_t thread, const char* name, std::span<char> buffer) {
  // Opening is most of the cost, and this path is shorter than that under /proc/self/task.
  std::snprintf(buffer.data(), buffer.size(), "/proc/%u/%s", thread, name);
  const int file = open(buffer.data(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return {};
  const ssize_t size = read(file, buffer.data(), buffer.size());
  close(file);
  return {buffer.data(), size < 0 ? 0 : static_cast<std::size_t>(size)};
}

}  // namespace

std::optional<std::uint64_t> cpu_time_ns_of(std::uint32_t thread) {
  timespec time{};
  if (thread == 0 || clock_gettime(cpu_clock_of(thread), &time) != 0) return std::nullopt;
  return (static_cast<std::uint64_t>(time.tv_sec) * 1'000'000'000) + time.tv_nsec;
}

std::optional<SchedulerState> scheduler_state_of(std::uint32_t thread) {
  std::array<char, 128> buffer{};
  // "running", or the call's number and then its arguments.
  if (const std::string_view call = read_thread_file(thread, "syscall", buffer); !call.empty()) {
    SchedulerState state{.is_ready = call.starts_with("running")};
    if (const std::size_t argument = call.find("0x"); argument != std::string_view::npos)
      std::from_chars(call.begin() + argument + 2, call.end(), state.waits_at, 16);
    return state;
  }
  const std::string_view status =
      read_thread_file(thread, ("task/" + std::to_string(thread) + "/stat").c_str(), buffer);
  const std::size_t name_end = status.rfind(')');
  if (name_end == std::string_view::npos) return std::nullopt;
  return SchedulerState{.is_ready = status.substr(name_end).starts_with(") R")};
}

bool proc_shows_own_threads() {
  return access(("/proc/self/task/" + std::to_string(own_thread_id())).c_str(), F_OK) == 0 &&
         scheduler_state_of(own_thread_id());
}

// The library's own answer for a stand-in, each word of which holds its place, shows which it
// reads.
std::optional<Offset> kernel_id_offset() {
  alignas(64) std::array<std::uint32_t, 1024> stand_in{};
  std::iota(stand_in.begin(), stand_in.end(), 1);
  clockid_t clock = 0;
  if (pthread_getcpuclockid(reinterpret_cast<pthread_t>(stand_in.data()), &clock) != 0)
    return std::nullopt;
  for (const std::uint32_t place : stand_in) {
    if (cpu_clock_of(place) == clock) return (place - 1) * sizeof place;
  }
  return std::nullopt;
}

}  // namespace stepwatch::detail
