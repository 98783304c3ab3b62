// A loader worker's stack as bytes, which need no table to be read.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "data/stacks/stack_table.hpp"

namespace stepwatch::detail {

// From the worker's entry on: under that, a forked worker has its parent's frames. Of a stack that
// takes over `most_bytes`, the middle is left out.
std::string encode_worker_stack(const StackTable& table, StackId stack, std::size_t most_bytes);
// For any bytes, since another process wrote them. Absent if they are no stack.
std::optional<StackId> decode_worker_stack(std::string_view bytes, StackTable& into);

}  // namespace stepwatch::detail
