// Who has the GIL, and how many threads want it.
#pragma once

#include <cstdint>
#include <optional>

#include "system/stacks/own_memory.hpp"

namespace stepwatch::detail {

struct GilState {
  Address last_holder = 0;  // a thread state
  bool is_locked = false;
  std::uint64_t switches = 0;  // from one thread to another
  // With those that have been woken but have had no core since. 0 if the C library does not tell.
  std::size_t waiters = 0;
};

class GilReader {
 public:
  GilReader(const PythonInterpreter& python, OwnMemory& memory);

  GilState read();
  // Whether a thread that sleeps at this address waits for the GIL.
  [[nodiscard]] bool contains(Address address) const { return address - gil_.address < gil_.size; }

 private:
  PythonInterpreter::Gil gil_;
  OwnMemory& memory_;
  std::optional<Offset> waiters_in_condition_;
  std::string copied_;
};

}  // namespace stepwatch::detail
