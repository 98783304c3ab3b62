// The loops that are timed, compiled once into the program and once into a shared library.
#pragma once

#include <benchmark/benchmark.h>

#include <stepwatch/record.hpp>

namespace bench {

inline constexpr int kTreeSections = 50;

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are pasted string literals
#define BENCH_LEAF(name)     \
  {                          \
    STEPWATCH_SECTION(name); \
  }
#define BENCH_BLOCK(name)             \
  {                                   \
    STEPWATCH_SECTION(name);          \
    BENCH_LEAF("input_norm") {        \
      STEPWATCH_SECTION("attention"); \
      BENCH_LEAF("qkv_projection")    \
      BENCH_LEAF("rope")              \
      BENCH_LEAF("scores")            \
      BENCH_LEAF("output_projection") \
    }                                 \
    {                                 \
      STEPWATCH_SECTION("mlp");       \
      BENCH_LEAF("gate_up")           \
      BENCH_LEAF("activation")        \
      BENCH_LEAF("down")              \
    }                                 \
  }
// NOLINTEND(bugprone-macro-parentheses)

// A forward pass of a four-block transformer: 50 paths, four deep.
STEPWATCH_ALWAYS_INLINE void run_tree(){BENCH_LEAF("data"){STEPWATCH_SECTION("forward");
BENCH_LEAF("embedding")
BENCH_BLOCK("block_0")
BENCH_BLOCK("block_1")
BENCH_BLOCK("block_2")
BENCH_BLOCK("block_3")
BENCH_LEAF("final_norm")
BENCH_LEAF("lm_head")
}  // namespace bench
BENCH_LEAF("sample")
}

STEPWATCH_ALWAYS_INLINE void loop_one_name(benchmark::State& state) {
  for ([[maybe_unused]] const auto round : state) BENCH_LEAF("one")
}

STEPWATCH_ALWAYS_INLINE void loop_tree(benchmark::State& state) {
  while (state.KeepRunningBatch(kTreeSections)) run_tree();
}

void library_one_name(benchmark::State& state);
void library_tree(benchmark::State& state);

}  // namespace bench
