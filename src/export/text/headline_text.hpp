// The lines above the tables. Both are empty without steps.
#pragma once

#include <stepwatch/format.hpp>
#include <stepwatch/run.hpp>
#include <string>

namespace stepwatch::detail {

// Of all the steps of its window.
std::string format_headline(const Snapshot& snapshot, const TableStyle& style);
// Of its steady steps, if it has any.
std::string format_headline(const Run& run, const TableStyle& style);

}  // namespace stepwatch::detail
