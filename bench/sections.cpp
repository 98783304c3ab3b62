// The cost of C++ recording, with a capture running, against two bare counter reads and the peers.
#include <prometheus/histogram.h>
#include <stepwatch/stepwatch.h>

#include <chrono>
#include <mutex>
#include <stepwatch/profiler.hpp>
#include <thread>
#include <unordered_map>

#include "ratios.hpp"
#include "scratch_capture.hpp"
#include "workloads.hpp"

namespace {

using benchmark::State;
using Clock = std::chrono::steady_clock;

template <class Body>
auto each_round(Body body) {
  return [body](State& state) {
    for ([[maybe_unused]] const auto round : state) {
      body();
      benchmark::ClobberMemory();
    }
  };
}

void two_counter_reads() {
  benchmark::DoNotOptimize(stepwatch::detail::read_counter());
  benchmark::DoNotOptimize(stepwatch::detail::read_counter());
}

double clocked_seconds() {
  const auto start = Clock::now();
  return stepwatch::Seconds(Clock::now() - start).count();
}

void disabled_section(State& state) {
  // The threads meet at the start and the end of the loop, so all of it runs disabled.
  stepwatch::set_enabled(false);
  each_round([] { STEPWATCH_SECTION("off"); })(state);
  stepwatch::set_enabled(true);
}

void profiler_laps(State& state) {
  stepwatch::Profiler profiler;
  while (state.KeepRunningBatch(5)) {
    profiler.lap("rms_norm");
    profiler.lap("attention_qkv");
    profiler.lap("attention");
    profiler.lap("mlp_gate_up");
    profiler.lap("mlp_down");
  }
  profiler.stop();
}

void profiler_start_and_stop(State& state) {
  stepwatch::Profiler profiler;
  each_round([&] {
    profiler.start("rms_norm");
    profiler.stop("rms_norm");
  })(state);
}

void profiler_macros() {
  STEPWATCH_PROFILE_START("rms_norm");
  STEPWATCH_PROFILE_STOP("rms_norm");
}

void c_section() {
  stepwatch_section section = stepwatch_section_begin(nullptr, "c", STEPWATCH_NO_LAYER);
  stepwatch_section_end(&section);
}

}  // namespace

int main() {  // NOLINT(bugprone-exception-escape): a benchmark may just end
  const bench::ScratchCapture capture;
  // Sections take the slow path until the counter's rate is known.
  std::this_thread::sleep_for(std::chrono::milliseconds(200));

  stepwatch::Recorder recorder;
  prometheus::Histogram histogram({.005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10});
  std::mutex mutex;
  std::unordered_map<std::string, double> totals;
  const auto into_locked_map = [&] {
    const double seconds = clocked_seconds();
    const std::scoped_lock lock(mutex);
    totals["one"] += seconds;
  };

  bench::print_ratios(
      "C++, capture on",
      {{"two counter reads", each_round([] { two_counter_reads(); })},
       {"the same, again", each_round([] { two_counter_reads(); })},
       {"section, one name", [](State& state) { bench::loop_one_name(state); }, 1.5, true},
       {"section, tree of 50", [](State& state) { bench::loop_tree(state); }, 1.5, true},
       {"section, one name, shared library", bench::library_one_name, 1.5, true},
       {"section, tree of 50, shared library", bench::library_tree, 1.5, true},
       {"bump", each_round([] { stepwatch::bump("cache_hit"); }), 0.15},
       {"section, disabled", disabled_section, 0.1},
       {"profiler lap", profiler_laps, 1.0},
       {"profiler start and stop", profiler_start_and_stop, 2.0},
       {"profiler start and stop, by macro", each_round([] { profiler_macros(); }), 2.0},
       {"section, own Recorder", each_round([&] { const auto own = recorder.section("one"); })},
       {"section, C API", each_round([] { c_section(); })},
       {"section, work and step", each_round([] {
          bench::leaf("one");
          stepwatch::work({.tokens = 1});
          stepwatch::step();
        })},
       {"peer: two steady_clock reads",
        each_round([] { benchmark::DoNotOptimize(clocked_seconds()); })},
       {"peer: prometheus-cpp histogram",
        each_round([&] { histogram.Observe(clocked_seconds()); })},
       {"peer: mutex and string map", each_round(into_locked_map)}},
      true);
}
