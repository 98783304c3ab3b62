#include "workloads.hpp"

namespace bench {

void library_one_name(benchmark::State& state) { loop_one_name(state); }

void library_tree(benchmark::State& state) { loop_tree(state); }

}  // namespace bench
