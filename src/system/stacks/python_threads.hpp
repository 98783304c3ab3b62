// Follows the interpreter's list of thread states.
#pragma once

#include <cstdint>
#include <vector>

#include "system/stacks/own_memory.hpp"

namespace stepwatch::detail {

struct PythonThreadState {
  Address address = 0;
  std::uint64_t id = 0;  // the interpreter's, which no later one gets
  Address pthread = 0;
  std::uint32_t thread = 0;  // the kernel's id; 0 before the thread starts, and after it ends

  bool operator==(const PythonThreadState&) const = default;
};

class ThreadStateList {
 public:
  ThreadStateList(const PythonInterpreter& python, OwnMemory& memory, Offset kernel_id_offset)
      : python_(python), memory_(memory), kernel_id_offset_(kernel_id_offset) {}

  // True if it has changed. Most calls look only at the newest, which is where threads are added,
  // so a state may stay for some calls after its end, unless `is_in_doubt`.
  bool update(bool is_in_doubt);
  // The oldest first. A thread may have several, such as one for a thread that it is starting.
  [[nodiscard]] const std::vector<PythonThreadState>& states() const { return states_; }

 private:
  bool has_same_newest();
  std::optional<std::vector<PythonThreadState>> read_list();

  const PythonInterpreter& python_;
  OwnMemory& memory_;
  Offset kernel_id_offset_;
  std::vector<PythonThreadState> states_;
  PythonThreadState newest_;
  bool has_unstarted_ = false;
  std::uint64_t calls_since_change_ = 0;
};

}  // namespace stepwatch::detail
