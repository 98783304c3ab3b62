// The state of Python's `OperatorWatch`, which derives from it. Most updates are not watched, and
// then run none of its Python.
#pragma once

#include "auto/python_objects.hpp"

namespace stepwatch::python {

struct WatchState {
  bool is_on = false;
  int suspensions = 0;
  std::int64_t calls = 0;  // that it has seen
  // In the first attention or recurrent layer since this was reset.
  std::int64_t sequence_length = 0;
  nb::object dtypes;   // FLOPs by their dtype, since it was cleared
  nb::object running;  // the counters of all watches that torch now calls

  [[nodiscard]] bool has_dtypes() const { return nb::len(dtypes) != 0; }
  // Whether suspending or resuming it would only change the number.
  [[nodiscard]] bool is_at_rest() const { return !is_on && nb::len(running) == 0; }
};

}  // namespace stepwatch::python
