// Steps as they are stored: one row a step, or one row for several where space is short.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <stepwatch/detail/tally.hpp>
#include <stepwatch/steps.hpp>
#include <stepwatch/work.hpp>
#include <string_view>
#include <vector>

#include "record/paths.hpp"

namespace stepwatch::detail {

struct WorkField {
  std::string_view name;
  std::optional<double> Work::* member;
};

// In the run file's order.
inline constexpr std::array<WorkField, 5> kWorkFields{{{"tokens", &Work::tokens},
                                                       {"padded_tokens", &Work::padded_tokens},
                                                       {"samples", &Work::samples},
                                                       {"flops", &Work::flops},
                                                       {"bytes", &Work::bytes}}};

void merge(Work& into, const Work& from);

struct Share {
  PathId path = kRootPath;
  std::uint64_t ns = 0;
  std::uint64_t calls = 0;
};

struct StepRow {
  std::uint64_t index = 0;
  std::uint64_t count = 0;
  std::uint64_t start_ns = 0;
  std::uint64_t total_ns = 0;
  std::uint64_t unattributed_ns = 0;
  std::uint64_t overlap_ns = 0;
  std::uint64_t slowest_index = 0;
  std::uint64_t slowest_ns = 0;
  Work work;
  std::vector<Share> split;  // by path

  void merge(const StepRow& later);
  [[nodiscard]] std::size_t bytes() const { return sizeof *this + (split.size() * sizeof(Share)); }
};

struct StepTotals {
  Tally durations;
  StepRow sum;
  std::uint64_t wall_ns = 0;  // covered by at least one step
  std::uint64_t end_ns = 0;

  void merge(const StepTotals& later);
};

// Holds any number of steps in a fixed space, by doubling the steps to a row when it is full.
class RowBuffer {
 public:
  explicit RowBuffer(std::size_t max_bytes) : max_bytes_(max_bytes) {}

  void add(StepRow row);
  [[nodiscard]] const std::vector<StepRow>& rows() const { return rows_; }
  std::vector<StepRow> take();

 private:
  void append(StepRow row);

  std::size_t max_bytes_;
  std::size_t bytes_ = 0;
  std::uint64_t steps_to_a_row_ = 1;
  std::vector<StepRow> rows_;
};

struct StepTable {
  PathList paths;
  std::vector<StepRow> rows;
};

// Adds a row's split under the names of its paths, which joins the layers of each.
void add_split(std::map<Path, StepShare>& into, const StepRow& row, const PathList& paths);

}  // namespace stepwatch::detail
