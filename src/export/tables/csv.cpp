// A table as CSV.
#include <algorithm>
#include <string>

#include "base/text.hpp"
#include "export/spelling.hpp"
#include "export/tables/tidy_tables.hpp"

namespace stepwatch::detail {
namespace {

constexpr std::size_t kCsvPieceBytes = std::size_t{1} << 20U;

// A spreadsheet runs such a cell, quoted or not. The apostrophe that prevents it is added to a
// name's own too, so that a reader can always take one off.
bool needs_apostrophe(std::string_view text) {
  const std::size_t first = text.find_first_not_of(' ');
  return first != std::string_view::npos &&
         std::string_view("=+-@'").find(text[first]) != std::string_view::npos;
}

class CsvRows final : public RowSink {
 public:
  CsvRows(const TidyTable& table, const std::function<void(std::string_view)>& write)
      : write_(write) {
    for (const TidyColumn& column : table.columns) text_.append(column.name) += ',';
    text_.back() = '\n';
  }

  void text(std::string_view value) override {
    const bool plain =
        std::ranges::all_of(value, [](char letter) { return letter >= ' ' && letter <= '~'; });
    if (!value.empty()) plain ? quote(value) : quote(printable(value));
    text_ += ',';
  }

  void whole(std::optional<std::int64_t> value) override {
    if (value) text_ += std::to_string(*value);
    text_ += ',';
  }

  void real(std::optional<double> value) override {
    if (value) append_shortest(text_, *value);
    text_ += ',';
  }

  void end_row() override {
    text_.back() = '\n';
    if (text_.size() >= kCsvPieceBytes) hand_over();
  }

  void hand_over() {
    write_(text_);
    text_.clear();
  }

 private:
  void quote(std::string_view value) {
    text_ += (needs_apostrophe(value) ? "\"'" : "\"") + escaped(value, "\"", '"') + '"';
  }

  const std::function<void(std::string_view)>& write_;
  std::string text_;
};

}  // namespace

void write_csv(const Run& run, const TidyTable& table,
               const std::function<void(std::string_view)>& write) {
  CsvRows rows(table, write);
  table.write_rows(run, rows);
  rows.hand_over();
}

}  // namespace stepwatch::detail
