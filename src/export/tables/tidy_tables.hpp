// A run as the tables that docs/reference/outputs.md describes, and the two forms they are written
// in.
#pragma once

#include <stepwatch/detail/api.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <stepwatch/run.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "base/non_copyable.hpp"

namespace stepwatch::detail {

enum class CellType : std::uint8_t { text, whole, real };

struct TidyColumn {
  std::string name;
  CellType type = CellType::real;
};

// Is given a row's cells in the order of the columns. Text is UTF-8, and absent when it is empty.
class RowSink : NonCopyable {
 public:
  virtual ~RowSink() = default;

  virtual void text(std::string_view value) = 0;
  virtual void whole(std::optional<std::int64_t> value) = 0;
  virtual void real(std::optional<double> value) = 0;
  virtual void end_row() = 0;
};

struct TidyTable {
  std::string name;
  std::vector<TidyColumn> columns;
  // It reads the run's files again, and holds no more than one's statistics at a time.
  void (*write_rows)(const Run& run, RowSink& sink) = nullptr;
};

STEPWATCH_API std::vector<TidyTable> tidy_tables();

// Gives the text to `write` in pieces.
STEPWATCH_API void write_csv(const Run& run, const TidyTable& table,
                             const std::function<void(std::string_view)>& write);

struct ArrowColumn {
  std::string validity;  // a bit a row
  std::string offsets;   // only of text: 32 bits a row, and one more
  std::string values;
};

using BatchVisitor = std::function<void(std::size_t rows, const std::vector<ArrowColumn>& columns)>;

STEPWATCH_API void write_batches(const Run& run, const TidyTable& table, const BatchVisitor& visit);

}  // namespace stepwatch::detail
