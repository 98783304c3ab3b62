#include "record/environment.hpp"

#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>

namespace stepwatch::detail {

std::optional<std::string> environment(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): stepwatch never sets one
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

bool environment_flag(const char* name) {
  std::string value = environment(name).value_or("0");
  std::ranges::transform(value, value.begin(), [](unsigned char letter) {
    return static_cast<char>(std::tolower(letter));
  });
  return value != "0" && value != "false" && value != "no" && value != "off";
}

void warn(std::string_view message) noexcept {
  try {
    if (environment_flag("STEPWATCH_QUIET")) return;
    const std::string line = "stepwatch: " + std::string(message) + "\n";
    // Not stdio: its lock may be held by a thread that a fork left behind.
    [[maybe_unused]] const auto written = ::write(STDERR_FILENO, line.data(), line.size());
  } catch (const std::bad_alloc&) {
    return;
  }
}

}  // namespace stepwatch::detail
