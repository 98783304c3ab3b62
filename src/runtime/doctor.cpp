// This machine's clock, the cost of a section on it, and its devices with their peaks.
#include <stepwatch/version.h>

#include <algorithm>
#include <chrono>
#include <set>
#include <stepwatch/recorder.hpp>

#include "base/clock.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "format/encoding/framing.hpp"
#include "peaks/peak_lookup.hpp"
#include "runtime/embedding.hpp"
#include "system/nvidia_gpus.hpp"
#include "system/started_drivers.hpp"

namespace stepwatch::detail {
namespace {

using Stopwatch = std::chrono::steady_clock;

std::string section_cost() {
  RecorderBase recorder;
  ThreadState* thread = RecorderAccess::thread(&recorder);
  if (thread == nullptr) return "not measured: STEPWATCH_DISABLE is set";
  constexpr int kCalls = 20000;
  Seconds section = Seconds::max();
  Seconds reads = Seconds::max();
  // Long enough for the calibration to end, before which sections take the slow path.
  const auto deadline = Stopwatch::now() + std::chrono::milliseconds(300);
  while (Stopwatch::now() < deadline) {
    const auto start = Stopwatch::now();
    for (int call = 0; call < kCalls; ++call) const Section timed(thread, "doctor", kNoLayer);
    section = std::min(section, Seconds(Stopwatch::now() - start) / kCalls);
    reads = std::min(reads, Seconds(2 * time_clock_reads_ns(2 * kCalls) / 1e9));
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

std::string doctor_line(std::string label, const std::string& value) {
  label.resize(12, ' ');
  return label + value + "\n";
}

std::string rate_with_source(const Peak& peak) {
  return format_number(peak.flops.value_or(0) / 1e12) + " TFLOP/s (" + peak.flops_source + ")";
}

std::string bandwidth_with_source(const Peak& peak) {
  return format_number(peak.bandwidth.value_or(0) / 1e9) + " GB/s (" + peak.bandwidth_source + ")";
}

std::string device_lines(const char* label, const std::string& device, std::size_t count) {
  const Peak usual = known_peak(device);
  const std::string times = count > 1 ? std::to_string(count) + " x " : "";
  std::string text = doctor_line(label, times + printable(usual.device));
  for (const std::string_view dtype : kPeakDtypes) {
    const Peak peak = known_peak(device, dtype);
    if (peak.flops) text += doctor_line("  " + peak.dtype, rate_with_source(peak));
  }
  if (usual.bandwidth) text += doctor_line("  memory", bandwidth_with_source(usual));
  if (!usual.hint.empty()) text += doctor_line("  hint", usual.hint);
  return text;
}

std::string gpu_lines() {
  // A driver that measuring has started knows more than the files do, such as a slice's size.
  std::vector<std::string> gpus = started_cuda_names().value_or(gpu_names());
  if (gpus.empty()) gpus = started_rocm_names();
  if (gpus.empty()) return doctor_line("gpu", "no NVIDIA GPU found");
  std::string text;
  for (const std::string& gpu : std::set(gpus.begin(), gpus.end())) {
    text += device_lines("gpu", gpu, static_cast<std::size_t>(std::ranges::count(gpus, gpu)));
  }
  return text;
}

std::string override_lines() {
  const Peak peak = find_peak("cpu");
  std::string text;
  if (peak.flops_source == kPeakRateVariable)
    text = doctor_line("override", rate_with_source(peak));
  if (peak.bandwidth_source == kPeakBandwidthVariable) {
    text += doctor_line("override", bandwidth_with_source(peak));
  }
  return text;
}

}  // namespace

std::string describe_peak(const Peak& peak) {
  return printable(peak.device) + ": " + printable(peak.dtype) + " " +
         (peak.flops ? rate_with_source(peak) : "rate unknown") + ", " +
         (peak.bandwidth ? bandwidth_with_source(peak) : "bandwidth unknown");
}

std::string describe_machine() {
  const std::string cost = section_cost();  // first: it waits for the clock's calibration
  return doctor_line("stepwatch",
                     STEPWATCH_VERSION ", run file format " + std::to_string(kFormatVersion)) +
         doctor_line("clock", clock_description()) + doctor_line("section", cost) +
         device_lines("cpu", "cpu", 1) + gpu_lines() + override_lines();
}

}  // namespace stepwatch::detail
