// Reaches a profiler such as Nsight as NVTX's own headers do, so that building needs none of them.
#pragma once

#include "record/mirror.hpp"

namespace stepwatch::detail {

// Null unless a profiler has attached through NVTX_INJECTION64_PATH.
const RangeCalls* nvtx_calls() noexcept;

}  // namespace stepwatch::detail
