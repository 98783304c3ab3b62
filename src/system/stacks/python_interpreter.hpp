// What a reader must know of this process's CPython. The extension module fills it in, since only
// that is compiled against the interpreter's headers. It stays true in a forked child.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace stepwatch::detail {

// Of memory that may be gone at any time, and so is never used as a pointer.
using Address = std::uintptr_t;
using Offset = std::size_t;

struct Opcode {
  enum class Jump : std::uint8_t { none, forward, backward, absolute };

  std::string name;  // of the plain form, if this one is specialised; empty if it is unknown
  int plain = 0;     // the number of that form
  int caches = 0;    // how many code units follow it
  Jump jump = Jump::none;
};

struct PythonInterpreter {
  int minor_version = 0;
  Address state = 0;
  Address newest_thread = 0;  // where the head of the list of thread states is kept
  Address code_type = 0, text_type = 0, bytes_type = 0;

  struct Gil {
    Address address = 0;
    std::size_t size = 0;
    Offset holder = 0, locked = 0, switches = 0;
    std::array<Offset, 2> conditions{};  // for a turn, and for another thread to take its turn
  } gil;
  struct ThreadState {
    Offset previous = 0, next = 0, interpreter = 0, id = 0, pthread = 0, frame = 0;
    // In 3.11 and 3.12, `frame` leads to a record on the C stack, which has the frame here.
    std::optional<Offset> frame_in_record;
  } thread;
  struct Frame {
    Offset caller = 0, code = 0, instruction = 0;
    Offset owner = 0;  // in 3.10, the generator
  } frame;
  struct Code {
    Offset name = 0, file = 0, first_line = 0, line_table = 0, names = 0, local_names = 0;
    Offset bytecode = 0;  // in 3.10, a bytes object; later, the instructions themselves
    std::optional<Offset> first_traceable;  // before this instruction, a frame is being set up
    std::optional<Offset> version;          // tells apart objects that had the same address
  } code;
  struct Objects {
    Offset type = 0, size = 0, bytes_data = 0, tuple_items = 0;
    Offset text_length = 0, text_state = 0, ascii_data = 0, other_text_data = 0;
  } object;

  std::array<Opcode, 256> opcodes;
  // A pure function of the interpreter's, which needs no GIL.
  int (*stack_effect)(int opcode, int argument, int jump) = nullptr;

  std::vector<std::string> library_folders;
  std::string stepwatch_folder;
  bool runs_a_command = false;  // `python -c`, which makes "<string>" the user's file

  std::string off_reason;  // why it cannot be read, as a sentence; empty if it can
};

}  // namespace stepwatch::detail
