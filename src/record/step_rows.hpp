// Steps as they are stored: one row a step, or one row for several where space is short.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <stepwatch/detail/tally.hpp>
#include <stepwatch/steps.hpp>
#include <stepwatch/work.hpp>
#include <vector>

#include "record/paths.hpp"

namespace stepwatch::detail {

struct WorkField {
  const char* name;
  std::optional<double> Work::* member;
};

// In the run file's order.
inline constexpr std::array<WorkField, 6> kWorkFields{{{"tokens", &Work::tokens},
                                                       {"padded_tokens", &Work::padded_tokens},
                                                       {"samples", &Work::samples},
                                                       {"flops", &Work::flops},
                                                       {"bytes", &Work::bytes},
                                                       {"hardware_flops", &Work::hardware_flops}}};

void merge(Work& into, const Work& from);

struct Share {
  PathId path = kRootPath;
  std::uint64_t ns = 0;
  std::uint64_t calls = 0;
};

// Both are sorted by path.
void merge_shares(std::vector<Share>& into, std::span<const Share> from);

// With a count of 0 it is a credit: device time that arrived late for the step `index`.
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
  std::vector<Share> split;
  std::vector<Share> device;

  void merge(const StepRow& later);
  [[nodiscard]] std::size_t bytes() const {
    return sizeof *this + ((split.size() + device.size()) * sizeof(Share));
  }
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
  void credit(std::uint64_t index, std::span<const Share> device);
  void merge(RowBuffer later);
  [[nodiscard]] const std::vector<StepRow>& rows() const { return rows_; }
  // Those whose steps are not in `rows()`.
  [[nodiscard]] const std::vector<StepRow>& credits() const { return credits_; }

 private:
  void append(StepRow row);

  std::size_t max_bytes_;
  std::size_t bytes_ = 0;
  std::uint64_t steps_to_a_row_ = 1;
  std::vector<StepRow> rows_;
  std::vector<StepRow> credits_;
};

struct StepTable {
  PathList paths;
  RowBuffer rows{std::numeric_limits<std::size_t>::max()};
};

// Adds shares under the names of their paths, which joins the layers of each.
void add_split(std::map<Path, StepShare>& into, std::span<const Share> host,
               std::span<const Share> device, const PathList& paths);

}  // namespace stepwatch::detail
