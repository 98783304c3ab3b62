// Lets an object tell that it was inherited through a fork.
#pragma once

#include <atomic>
#include <cstdint>

namespace stepwatch::detail {

// One higher in a forked child than in its parent.
inline std::atomic<std::uint64_t> fork_depth{0};

}  // namespace stepwatch::detail
