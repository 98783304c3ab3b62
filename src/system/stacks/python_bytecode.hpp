// What a code object's bytes say of one instruction. They may be garbage. Places count code units.
#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

#include "system/stacks/python_interpreter.hpp"

namespace stepwatch::detail {

// An instruction that has no line of its own gets the one before it.
int line_at(int minor_version, std::string_view line_table, int first_line, std::size_t place);

struct CallSite {
  struct Name {
    std::size_t index = 0;
    bool is_local = false;  // among the local names, and not those of globals and attributes
  };

  std::optional<Name> callee;      // only where that is sure
  bool unpacks_arguments = false;  // as in f(*args)
  // The start of a function or of a loop's turn, where the GIL is given up only on demand.
  bool is_switch_point = false;
};
CallSite call_at(const PythonInterpreter& python, std::string_view bytecode, std::size_t place);

}  // namespace stepwatch::detail
