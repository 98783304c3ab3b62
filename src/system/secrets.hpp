// Keeps tokens, keys and passwords out of a command line that is saved or shown.
#pragma once

#include <stepwatch/detail/api.h>

#include <string>
#include <vector>

namespace stepwatch::detail {

// Each secret becomes "***". An argument may be a shell script, Python code or JSON.
STEPWATCH_API std::vector<std::string> mask_secrets(std::vector<std::string> command);

}  // namespace stepwatch::detail
