// Writes the files of a simulated job, through recorders on a manual clock: FOLDER RANKS STEPS.
// Rank 7 has a slow "backward" in the second half.
#include <array>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <stepwatch/stepwatch.hpp>
#include <string>

#include "series.hpp"

namespace {

constexpr int kStepsToAFlush = 50;
constexpr std::array kSections{"data",     "transfer", "embed",     "forward", "loss",
                               "backward", "clip",     "optimizer", "log"};

void write_rank(const std::string& folder, int rank, int steps) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no recorder is running
  setenv("RANK", std::to_string(rank).c_str(), 1);
  stepwatch::ManualClock clock;
  stepwatch::Recorder recorder({.clock = clock});
  bench::Series series(bench::kNoises.front(), rank);
  recorder.start(folder, {.flush_interval = std::chrono::hours(1)});
  for (int step = 0; step < steps; ++step) {
    const bool is_late = step >= steps / 2;
    stepwatch::Seconds left(is_late ? 0.025 : 0.020);
    for (const std::string_view name : kSections) {
      const bool is_slow = is_late && rank == 7 && name == "backward";
      const stepwatch::Seconds time((series.next() / 50) + (is_slow ? 0.005 : 0));
      const stepwatch::Section section = recorder.section(name);
      clock.advance(time);
      left -= time;
    }
    {
      const stepwatch::Section section = recorder.section("communication");
      clock.advance(left);
    }
    recorder.work({.tokens = 4096});
    recorder.step();
    if ((step + 1) % kStepsToAFlush == 0) recorder.flush();
  }
  recorder.stop();
}

}  // namespace

int main(int count, char** arguments) {
  try {
    if (count != 4) throw std::invalid_argument("usage: bench_write_ranks FOLDER RANKS STEPS");
    // NOLINTBEGIN(concurrency-mt-unsafe): no recorder is running
    setenv("WORLD_SIZE", arguments[2], 1);
    setenv("STEPWATCH_RUN_ID", "simulated", 1);
    setenv("STEPWATCH_QUIET", "1", 1);
    // NOLINTEND(concurrency-mt-unsafe)
    for (int rank = 0; rank < std::stoi(arguments[2]); ++rank)
      write_rank(arguments[1], rank, std::stoi(arguments[3]));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 2;
  }
}
