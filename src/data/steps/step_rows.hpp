// Steps as they are stored: one row a step, or one row for several where space is short.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <stepwatch/detail/duration_stats.hpp>
#include <stepwatch/steps.hpp>
#include <stepwatch/work.hpp>
#include <vector>

#include "data/figures.hpp"
#include "data/paths.hpp"

namespace stepwatch::detail {

void merge(Work& into, const Work& from);

struct Share {
  PathId path = kRootPath;
  std::uint64_t ns = 0;
  std::uint64_t calls = 0;
};

// Both are sorted by path.
void merge_shares(std::vector<Share>& into, std::span<const Share> from);

// Time that was left out between one step and the next.
struct Pause {
  std::uint64_t ns = 0;
  std::vector<Share> split;  // sections and gaps

  void merge(const Pause& other);
};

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
  std::vector<Share> gaps{};  // of `unattributed_ns`
  Pause pause{};              // before it
  bool excluded = false;      // slowed by stepwatch itself, and so treated as a warm-up
  // Among the first `warmup` steps. A file keeps only their number: see RecordedTotals::is_warmup.
  bool is_warmup = false;

  // The steps of the headline, the rates and the bottlenecks. Most of a merged row have not
  // compiled.
  [[nodiscard]] bool is_steady(bool has_compiled) const {
    return !is_warmup && !excluded && (!has_compiled || count > 1);
  }
  void merge(const StepRow& later);
  [[nodiscard]] std::size_t bytes() const {
    const std::size_t shares = split.size() + device.size() + gaps.size() + pause.split.size();
    return sizeof *this + (shares * sizeof(Share));
  }
};

// What is known of the time outside steps, besides the pauses.
struct OutsideSteps {
  std::vector<Share> gaps;
  std::vector<Share> setup;  // the sections before the first step

  [[nodiscard]] bool empty() const { return gaps.empty() && setup.empty(); }
  void merge(const OutsideSteps& other);
};

// Some of the steps of a `StepTotals`.
struct StepSubtotal {
  DurationStats durations;
  StepRow sum;  // without device time
  std::uint64_t wall_ns = 0;

  void add(const StepRow& row, std::uint64_t own_wall_ns);
  void merge(const StepSubtotal& later);
};

struct StepTotals {
  DurationStats durations;
  DurationStats excluded;  // of the durations
  OutsideSteps outside;
  StepRow sum;
  std::uint64_t wall_ns = 0;  // covered by at least one step
  std::uint64_t end_ns = 0;
  StepSubtotal unsteady;  // they are few, so this costs less than a sum of the steady ones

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
Seconds total_of(const Gaps& gaps);
void add_gaps(Gaps& into, std::span<const Share> gaps, const PathList& paths);

}  // namespace stepwatch::detail
