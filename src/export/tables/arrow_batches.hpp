// A table in batches, laid out as Apache Arrow's buffers, for a Parquet writer to take.
#pragma once

#include <stepwatch/detail/api.h>

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "export/tables/tidy_tables.hpp"

namespace stepwatch::detail {

struct ArrowColumn {
  std::string validity;  // a bit a row
  std::string offsets;   // only of text: 32 bits a row, and one more
  std::string values;
};

using BatchVisitor = std::function<void(std::size_t rows, const std::vector<ArrowColumn>& columns)>;

STEPWATCH_API void write_batches(const Run& run, const TidyTable& table, const BatchVisitor& visit);

}  // namespace stepwatch::detail
