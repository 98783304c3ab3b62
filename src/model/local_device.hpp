// Which device this process computes on.
#pragma once

#include <optional>
#include <string>

namespace stepwatch::detail {

// The accelerator that this process has already started, asked of its driver. Never starts or loads
// a driver, reads no file, is cheap, and is safe during a graph capture. Call it on the
// application's own thread.
std::optional<std::string> started_accelerator();

// Equal for processes that share the same CPU cores of the same host.
std::string cpu_share_id();

}  // namespace stepwatch::detail
