// A table in batches, laid out as Apache Arrow's buffers, for a Parquet writer to take.
#include <array>
#include <bit>

#include "export/tables/tidy_tables.hpp"

namespace stepwatch::detail {
namespace {

// A batch becomes a row group, and DuckDB's own are of about this many rows.
constexpr std::size_t kBatchRows = std::size_t{1} << 17U;
constexpr std::size_t kBatchTextBytes = std::size_t{16} << 20U;

template <class Number>
void append_native(std::string& buffer, Number number) {
  const auto bytes = std::bit_cast<std::array<char, sizeof number>>(number);
  buffer.append(bytes.data(), bytes.size());
}

class ArrowRows final : public RowSink {
 public:
  ArrowRows(std::size_t columns, const BatchVisitor& visit) : visit_(visit), columns_(columns) {}

  void text(std::string_view value) override {
    ArrowColumn& column = next_cell(!value.empty());
    if (rows_ == 0) append_native(column.offsets, std::int32_t{0});
    column.values += value;
    append_native(column.offsets, static_cast<std::int32_t>(column.values.size()));
    text_bytes_ += value.size();
  }

  void whole(std::optional<std::int64_t> value) override {
    append_native(next_cell(value.has_value()).values, value.value_or(0));
  }

  void real(std::optional<double> value) override {
    append_native(next_cell(value.has_value()).values, value.value_or(0));
  }

  void end_row() override {
    cell_ = 0;
    if (++rows_ == kBatchRows || text_bytes_ >= kBatchTextBytes) hand_over();
  }

  void hand_over() {
    if (rows_ > 0) visit_(rows_, columns_);
    for (ArrowColumn& column : columns_) {
      for (std::string* buffer : {&column.validity, &column.offsets, &column.values})
        buffer->clear();
    }
    rows_ = 0;
    text_bytes_ = 0;
  }

 private:
  ArrowColumn& next_cell(bool present) {
    ArrowColumn& column = columns_.at(cell_++);
    if (rows_ % 8 == 0) column.validity += '\0';
    char& bits = column.validity.back();
    if (present) bits = static_cast<char>(static_cast<unsigned char>(bits) | (1U << (rows_ % 8)));
    return column;
  }

  const BatchVisitor& visit_;
  std::vector<ArrowColumn> columns_;
  std::size_t cell_ = 0;
  std::size_t rows_ = 0;
  std::size_t text_bytes_ = 0;
};

}  // namespace

void write_batches(const Run& run, const TidyTable& table, const BatchVisitor& visit) {
  ArrowRows rows(table.columns.size(), visit);
  table.write_rows(run, rows);
  rows.hand_over();
}

}  // namespace stepwatch::detail
