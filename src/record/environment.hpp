// The process's environment variables and standard error.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace stepwatch::detail {

// Absent when unset or empty.
std::optional<std::string> environment(const char* name);

// True unless the variable is unset, empty, "0", "false", "no" or "off".
bool environment_flag(const char* name);

// One line on standard error, unless STEPWATCH_QUIET is set.
void warn(std::string_view message) noexcept;

}  // namespace stepwatch::detail
