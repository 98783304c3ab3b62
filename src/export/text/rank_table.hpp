// A run's ranks and its goodput as text. Each is empty, or else starts with an empty line.
#pragma once

#include <stepwatch/format.hpp>
#include <string>

namespace stepwatch::detail {

// With many ranks, only those that are busiest and least busy are listed.
std::string format_ranks(const Run& run, const TableStyle& style);
std::string format_spread(const Run& run, const TableStyle& style);
std::string format_goodput(const Run& run, const TableStyle& style);

}  // namespace stepwatch::detail
