// A table as CSV.
#pragma once

#include <stepwatch/detail/api.h>

#include <functional>
#include <string_view>

#include "export/tables/tidy_tables.hpp"

namespace stepwatch::detail {

// Gives the text to `write` in pieces.
STEPWATCH_API void write_csv(const Run& run, const TidyTable& table,
                             const std::function<void(std::string_view)>& write);

}  // namespace stepwatch::detail
