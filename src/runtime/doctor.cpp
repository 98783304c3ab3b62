// This machine's clock, the cost of a section on it, and its devices.
#include <stepwatch/version.h>

#include <algorithm>
#include <chrono>
#include <stepwatch/recorder.hpp>
#include <thread>

#include "analysis/units.hpp"
#include "capture/chunks.hpp"
#include "capture/machine.hpp"
#include "record/clock.hpp"
#include "runtime/embedding.hpp"

namespace stepwatch::detail {
namespace {

using Stopwatch = std::chrono::steady_clock;

template <class Action>
Seconds cost_of(Action action) {
  constexpr int kCalls = 20000;
  const auto start = Stopwatch::now();
  for (int call = 0; call < kCalls; ++call) action();
  return Seconds(Stopwatch::now() - start) / kCalls;
}

std::string section_cost() {
  RecorderBase recorder;
  ThreadState* thread = RecorderAccess::thread(&recorder);
  if (thread == nullptr) return "not measured: STEPWATCH_DISABLE is set";
  const bool counter = clock_choice().counter;
  const Clock clock;
  Seconds section = Seconds::max();
  Seconds reads = Seconds::max();
  // Long enough for the calibration to end, before which sections take the slow path.
  const auto deadline = Stopwatch::now() + std::chrono::milliseconds(300);
  while (Stopwatch::now() < deadline) {
    section = std::min(section, cost_of([&] { const Section timed(thread, "doctor", kNoLayer); }));
    reads = std::min(reads, cost_of([&] {
                       for (int read = 0; read < 2; ++read) {
                         [[maybe_unused]] const volatile Ticks ticks =
                             counter ? read_counter() : clock.now();
                       }
                     }));
  }
  return format_time(section) + " in C++, where two clock reads take " + format_time(reads);
}

std::string clock_description() {
  const ClockChoice& choice = clock_choice();
  std::string text = choice.name;
  if (choice.counter) {
    const double ticks_a_ns =
        static_cast<double>(Ticks{1} << kScaleBits) / static_cast<double>(Clock().scale());
    text += " at " + format_number(ticks_a_ns * 1000) + " MHz";
  }
  return text + " (" + choice.reason + ")";
}

}  // namespace

std::string describe_machine() {
  std::string text;
  const auto line = [&](std::string label, const std::string& value) {
    label.resize(12, ' ');
    text += label + value + "\n";
  };
  const std::string cost = section_cost();
  const std::string cpu = cpu_name();
  line("stepwatch", STEPWATCH_VERSION ", run file format " + std::to_string(kFormatVersion));
  line("clock", clock_description());
  line("section", cost);
  line("cpu",
       (cpu.empty() ? "" : cpu + ", ") + counted(std::thread::hardware_concurrency(), "core"));
  const std::vector<std::string> gpus = gpu_names();
  for (const std::string& gpu : gpus) line("gpu", gpu);
  if (gpus.empty()) line("gpu", "no NVIDIA GPU found");
  return text;
}

}  // namespace stepwatch::detail
