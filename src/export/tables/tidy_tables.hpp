// A run as the tables that docs/export.md describes, a row at a time.
#pragma once

#include <stepwatch/detail/api.h>

#include <cstdint>
#include <optional>
#include <stepwatch/run.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace stepwatch::detail {

enum class CellType : std::uint8_t { text, whole, real };

struct TidyColumn {
  std::string name;
  CellType type = CellType::real;
};

// Is given a row's cells in the order of the columns. Text is UTF-8, and absent when it is empty.
class STEPWATCH_API RowSink {
 public:
  RowSink() = default;
  RowSink(const RowSink&) = delete;
  RowSink& operator=(const RowSink&) = delete;
  RowSink(RowSink&&) = delete;
  RowSink& operator=(RowSink&&) = delete;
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

}  // namespace stepwatch::detail
