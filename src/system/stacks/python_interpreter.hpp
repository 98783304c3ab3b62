// What a reader must know of this process's CPython. The extension module fills it in, since only
// that is compiled against the interpreter's headers. It stays true in a forked child.
#pragma once

#include <string>
#include <vector>

namespace stepwatch::detail {

struct PythonInterpreter {
  std::vector<std::string> library_folders;
  std::string stepwatch_folder;
  std::string off_reason;  // why it cannot be read, as a sentence; empty if it can
};

}  // namespace stepwatch::detail
