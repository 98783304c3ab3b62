// One recorder's steps, and the device time that arrives for them, on their way to the collector.
#pragma once

#include <array>
#include <atomic>
#include <deque>
#include <map>
#include <mutex>
#include <variant>
#include <vector>

#include "record/device_totals.hpp"
#include "record/limits.hpp"
#include "record/mailbox.hpp"
#include "record/step_rows.hpp"

namespace stepwatch::detail {

// The work of the open step, which any thread may add to.
class OpenWork {
 public:
  OpenWork() noexcept { take(); }

  void add(const Work& work) noexcept;
  Work take() noexcept;
  [[nodiscard]] bool empty() const noexcept;

 private:
  static constexpr double kAbsent = -1;

  std::array<std::atomic<double>, kWorkFields.size()> amounts_{};
};

struct ClosedStep {
  std::uint64_t token = 0;  // what named it while it was open, and had no index
  StepRow row;
};

class StepLog {
 public:
  using Entry = std::variant<ClosedStep, DeviceSample>;

  // Never waits: while a reader holds the log, the entry is left in a mailbox.
  void add(Entry entry);

  // Moves out what came since the last call. Rows are only kept while a capture wants them.
  void take(StepTotals& totals, DeviceTotals& device, RowBuffer& rows);
  void keep_rows(bool keep);
  [[nodiscard]] std::vector<StepRow> recent();

 private:
  void file_late_entries();
  void file(Entry entry);
  void file_step(ClosedStep step);
  void file_device_time(const DeviceSample& sample);

  Mailbox<Entry> late_;
  std::mutex mutex_;
  std::uint64_t next_index_ = 0;
  std::uint64_t last_end_ns_ = 0;
  StepTotals totals_;
  DeviceTotals device_;
  std::map<std::uint64_t, DeviceSplit> for_open_steps_;  // by token
  bool keep_rows_ = false;
  RowBuffer rows_{kStepBufferBytes};
  std::deque<ClosedStep> recent_;
  std::size_t recent_bytes_ = 0;
};

}  // namespace stepwatch::detail
