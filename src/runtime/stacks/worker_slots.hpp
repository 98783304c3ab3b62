// Shared memory in which each loader worker keeps its current stack for the process that it serves.
// It is a System V segment that is marked for removal at once, so that even a kill leaves nothing.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <stepwatch/seconds.hpp>
#include <string>

#include "base/non_copyable.hpp"
#include "data/stacks/stack_samples.hpp"

namespace stepwatch::detail {

inline constexpr std::size_t kMostWorkers = 128;
inline constexpr std::size_t kMostWorkerStackBytes = 16 << 10;

struct WorkerState {
  std::uint32_t number = 0;  // in its loader
  Activity activity = Activity::blocked;
  std::uint64_t overdue_at_ns = 0;  // by the steady clock, which all processes share
  std::string stack;                // from encode_worker_stack
};

class WorkerSlots : NonCopyable {
 public:
  // Both are null where the system refuses.
  static std::unique_ptr<WorkerSlots> create();
  static std::unique_ptr<WorkerSlots> attach(int id);
  ~WorkerSlots();

  [[nodiscard]] int id() const noexcept { return id_; }

  // How often the workers are to sample; 0 for not at all.
  void set_interval(Seconds interval) noexcept;
  [[nodiscard]] Seconds interval() const noexcept;

  // Absent when all are taken. The slot is free again once the worker or its parent releases it.
  std::optional<std::size_t> claim(std::uint32_t process) noexcept;
  void release(std::size_t slot, std::uint32_t process) noexcept;
  // 0 for a free one.
  [[nodiscard]] std::uint32_t owner(std::size_t slot) const noexcept;

  // Neither waits for the other. A read is false before the first write, and during one.
  void write(std::size_t slot, const WorkerState& state) noexcept;
  bool read(std::size_t slot, WorkerState& into) const;

 private:
  struct Segment;

  WorkerSlots(int id, Segment* segment) : id_(id), segment_(segment) {}

  const int id_;
  Segment* const segment_;
};

}  // namespace stepwatch::detail
