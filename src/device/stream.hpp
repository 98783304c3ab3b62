#pragma once

#include <stepwatch/stream.hpp>

namespace stepwatch::detail {

// Throws Error for a stream that was inherited through a fork.
EventBackend& usable_backend(const Stream& stream);

}  // namespace stepwatch::detail
