// One recorder's steps, from the threads that close them to the collector.
#pragma once

#include <array>
#include <atomic>
#include <deque>
#include <mutex>
#include <vector>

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

class StepLog {
 public:
  // Numbers the step. Never waits: while a reader holds the log, the step is left in a mailbox.
  void add(StepRow step);

  // Moves out the steps since the last call. Rows are only kept while a capture wants them.
  void take(StepTotals& totals, std::vector<StepRow>& rows);
  void keep_rows(bool keep);
  [[nodiscard]] std::vector<StepRow> recent();

 private:
  void file_late_steps();
  void file(StepRow step);

  Mailbox<StepRow> late_;
  std::mutex mutex_;
  std::uint64_t next_index_ = 0;
  std::uint64_t last_end_ns_ = 0;
  StepTotals totals_;
  bool keep_rows_ = false;
  RowBuffer rows_{kStepBufferBytes};
  std::deque<StepRow> recent_;
  std::size_t recent_bytes_ = 0;
};

}  // namespace stepwatch::detail
