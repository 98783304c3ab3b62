// In a loader's worker: samples its main thread, for the process that it serves.
#pragma once

#include <stepwatch/detail/api.h>

#include <cstdint>

#include "system/stacks/python_interpreter.hpp"

namespace stepwatch::detail {

// `slots_id` is the parent's worker_slots_id(). Where that cannot be reached, it samples nothing.
STEPWATCH_API void sample_as_worker(const PythonInterpreter& interpreter, int slots_id,
                                    std::uint32_t number);
// Then its parent has its stacks, and its own recorders take none.
bool is_sampled_worker() noexcept;
void stop_sampling_as_worker() noexcept;

}  // namespace stepwatch::detail
