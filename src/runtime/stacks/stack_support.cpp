#include "runtime/stacks/stack_support.hpp"

#include "base/environment.hpp"
#include "runtime/stacks/worker_slots.hpp"
#include "system/stacks/python_reader.hpp"

namespace stepwatch::detail {

std::optional<bool> stacks_setting() {
  constexpr const char* kName = "STEPWATCH_STACKS";
  return environment(kName) ? std::optional(environment_flag(kName)) : std::nullopt;
}

std::string describe_stack_support(const PythonInterpreter& interpreter) {
  PythonReader reader(interpreter);
  StackTable table;
  reader.read(table);
  if (!reader.off_reason().empty()) return "off: " + reader.off_reason();
  const auto slots = WorkerSlots::create();
  return slots && WorkerSlots::attach(slots->id())
             ? "can be sampled, in DataLoader workers too"
             : "can be sampled, but not in DataLoader workers: System V shared memory is refused";
}

}  // namespace stepwatch::detail
