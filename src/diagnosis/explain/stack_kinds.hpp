// What a stack says of its thread, by the libraries' functions that are on it.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "data/stacks/stack_samples.hpp"

namespace stepwatch::detail {

// Where the user's code runs inside a forward or backward pass of torch's, or an optimizer's step.
enum class PassCode : std::uint8_t {
  none,
  hook,     // with any operators that it calls
  python,   // with nothing of torch's under it, though the line itself may call an operator
  library,  // in one that is not torch, such as NumPy or the standard library
};

struct StackKind {
  bool has_own_code = false;
  bool waits_for_loader = false;  // for a batch from its workers
  bool waits_for_thread = false;  // in a queue, a lock, an event or a future
  bool is_of_futures = false;     // it waits for one, or runs one for a pool
  bool is_idle_worker = false;
  PassCode pass_code = PassCode::none;
};

class StackKinds {
 public:
  explicit StackKinds(const StackTable& table) : table_(table), kinds_(table.stack_count()) {}

  const StackKind& of(const ThreadStack& thread);
  // It is a thread or a worker that has no work, and waits for some.
  bool is_idle(const ThreadStack& thread);

 private:
  const StackTable& table_;
  std::vector<std::optional<StackKind>> kinds_;
};

constexpr bool runs(Activity activity) {
  return activity == Activity::holds_gil || activity == Activity::native;
}

}  // namespace stepwatch::detail
