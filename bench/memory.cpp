// Memory against the number of sections and paths, and disk against the number of steps.
#include <unistd.h>

#include <cmath>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <random>
#include <stepwatch/stepwatch.hpp>

#include "scratch_capture.hpp"

namespace {

constexpr double kMebibyte = 1 << 20U;

double resident_mib() {
  double total_pages = 0;
  double resident_pages = 0;
  std::ifstream("/proc/self/statm") >> total_pages >> resident_pages;
  return resident_pages * static_cast<double>(sysconf(_SC_PAGESIZE)) / kMebibyte;
}

double resident_after_sections(long count) {
  for (long call = 0; call < count; ++call) STEPWATCH_SECTION("one");
  stepwatch::flush();
  return resident_mib();
}

void print(const char* what, double mib, double bar_mib) {
  std::cout << std::left << std::setw(58) << what << std::right << std::setw(7) << mib
            << " MiB   under " << bar_mib << (mib < bar_mib ? ": met\n" : ": MISSED\n");
}

void measure_paths() {
  const double before = resident_mib();
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the same input each time
  std::lognormal_distribution<double> seconds(std::log(1e-3), 0.5);
  for (int path = 0; path < 10'000; ++path) {
    const std::string name = "operation_" + std::to_string(path);
    for (int sample = 0; sample < 100; ++sample)
      stepwatch::add(name, stepwatch::Seconds(seconds(random)));
  }
  stepwatch::flush();
  const stepwatch::Snapshot held = stepwatch::snapshot();
  print("10,000 paths of 100 spread samples, and a snapshot", resident_mib() - before, 64);
}

void measure_steps(const bench::ScratchCapture& capture) {
  stepwatch::Recorder recorder;
  recorder.start(capture.folder());
  double largest = 0;
  for (long step = 1; step <= 10'000'000; ++step) {
    for (const char* name : {"data", "forward", "backward"}) {
      recorder.add(name, std::chrono::microseconds(1000 + (step % 97)));
    }
    recorder.work({.tokens = 4096});
    recorder.step();
    // As often as a job of 1 ms steps would flush.
    if (step % 1000 != 0 || !recorder.flush()) continue;
    for (const auto& file : std::filesystem::directory_iterator(capture.folder())) {
      largest = std::max(largest, static_cast<double>(file.file_size()) / kMebibyte);
    }
  }
  print("the run file at its largest, over 10M steps", largest, 64.1);
}

}  // namespace

int main() {  // NOLINT(bugprone-exception-escape): a benchmark may just end
  std::cout << "\nMemory and disk, capture on\n" << std::fixed << std::setprecision(2);
  {
    const bench::ScratchCapture capture;
    const double after_1m = resident_after_sections(1'000'000);
    print("growth from 1M to 100M sections", resident_after_sections(99'000'000) - after_1m, 0.5);
    measure_paths();
  }
  measure_steps(bench::ScratchCapture());
}
