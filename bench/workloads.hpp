// The loops that are timed, compiled once into the program and once into a shared library.
#pragma once

#include <benchmark/benchmark.h>

#include <stepwatch/record.hpp>

namespace bench {

inline constexpr int kTreeSections = 50;

STEPWATCH_ALWAYS_INLINE void leaf(const stepwatch::Name& name) { STEPWATCH_SECTION(name); }

STEPWATCH_ALWAYS_INLINE void run_block(const stepwatch::Name& name) {
  STEPWATCH_SECTION(name);
  leaf("input_norm");
  {
    STEPWATCH_SECTION("attention");
    leaf("qkv_projection");
    leaf("rope");
    leaf("scores");
    leaf("output_projection");
  }
  STEPWATCH_SECTION("mlp");
  leaf("gate_up");
  leaf("activation");
  leaf("down");
}

// A forward pass of a four-block transformer: 50 paths, four deep.
STEPWATCH_ALWAYS_INLINE void run_tree() {
  leaf("data");
  {
    STEPWATCH_SECTION("forward");
    leaf("embedding");
    run_block("block_0");
    run_block("block_1");
    run_block("block_2");
    run_block("block_3");
    leaf("final_norm");
    leaf("lm_head");
  }
  leaf("sample");
}

STEPWATCH_ALWAYS_INLINE void loop_one_name(benchmark::State& state) {
  for ([[maybe_unused]] const auto round : state) leaf("one");
}

STEPWATCH_ALWAYS_INLINE void loop_tree(benchmark::State& state) {
  while (state.KeepRunningBatch(kTreeSections)) run_tree();
}

void library_one_name(benchmark::State& state);
void library_tree(benchmark::State& state);

}  // namespace bench
