// The CPU time of stepwatch's own threads while a job is saved.
#include <chrono>
#include <filesystem>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <stepwatch/stepwatch.hpp>

#include "scratch_capture.hpp"

namespace {

using std::chrono::steady_clock;
using namespace std::chrono_literals;

double background_seconds() {
  double seconds = 0;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    double ns = 0;
    std::ifstream(task.path() / "comm") >> name;
    std::ifstream(task.path() / "schedstat") >> ns;
    if (name.starts_with("stepwatch")) seconds += ns / 1e9;
  }
  return seconds;
}

// Ten steps a second, of 50 paths.
void train_for(steady_clock::duration time) {
  for (const auto end = steady_clock::now() + time; steady_clock::now() < end;) {
    for (const char* pass : {"forward", "backward"}) {
      STEPWATCH_SECTION(pass);
      for (int layer = 0; layer < 24; ++layer) {
        STEPWATCH_SECTION("block", layer);
        for (const auto until = steady_clock::now() + 2083us; steady_clock::now() < until;) {
        }
      }
    }
    stepwatch::work({.tokens = 4096, .flops = 1e9});
    stepwatch::step();
  }
}

}  // namespace

int main() {  // NOLINT(bugprone-exception-escape): a benchmark may just end
  constexpr double kBarPercent = 0.1;
  constexpr std::chrono::seconds kMeasured = 20s;
  const bench::ScratchCapture capture;
  train_for(4s);  // the first flushes and readings come sooner
  const double before = background_seconds();
  train_for(kMeasured);
  const double percent = 100 * (background_seconds() - before) / kMeasured.count();
  std::cout << "\nThe background threads, with 10 steps a second of 50 paths: " << std::fixed
            << std::setprecision(3) << percent << "% of a core   under " << kBarPercent
            << (percent < kBarPercent ? "%: met\n" : "%: MISSED\n");
}
