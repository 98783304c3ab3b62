// One process's samples of stacks, read from its file again.
#pragma once

#include <stepwatch/run.hpp>
#include <string>

#include "diagnosis/explain/stack_kinds.hpp"

namespace stepwatch::detail {

struct ProcessStacks {
  // Thinned to about `most_bytes`.
  ProcessStacks(const Process& process, std::size_t most_bytes);

  // Empty outside any section.
  [[nodiscard]] Path section_of(const ThreadStack& thread) const;

  StackSamples stacks;
  PathList paths;
  // The steps that have closed after the warm-up, numbered as the samples' are.
  std::uint64_t first_steady_step = 0;
  std::uint64_t end_step = 0;
};

// For each of `processes` that are read for one output.
std::size_t stack_bytes_for_each(std::size_t processes);

// "stepping thread", "worker 3". A worker that is started again keeps its name.
std::string thread_label(const StackSamples& stacks, const ThreadStack& thread);

// Whether a worker makes a batch, however it waits meanwhile; and whether any other thread runs.
bool is_at_work(StackKinds& kinds, const ThreadStack& thread);

}  // namespace stepwatch::detail
