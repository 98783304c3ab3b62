// Remembers what code objects say, and notices when another has taken the address of one.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "data/stacks/stack_table.hpp"
#include "system/stacks/own_memory.hpp"
#include "system/stacks/python_frames.hpp"

namespace stepwatch::detail {

enum class CodeOrigin : std::uint8_t { user, library, stepwatch };
CodeOrigin origin_of(const PythonInterpreter& python, std::string_view file,
                     std::string_view function);

struct PythonCode;

// The reader's note of a line's number in one of its tables.
struct TableEntry {
  std::uint64_t table = 0;
  LineId line = 0;
};

// An instruction of a code object.
struct CodeSite {
  struct Call {
    std::string name;  // as the caller wrote it; empty if it is no call, or cannot be told
    bool unpacks_arguments = false;
    bool is_switch_point = false;
    bool is_of_python = false;  // it has been seen to enter a function of that name
    TableEntry entry;
  };

  PythonCode* code = nullptr;
  std::size_t place = 0;
  int line = 0;
  std::optional<Call> call;  // once CodeCache::call_at has looked
  TableEntry entry;
};

struct PythonCode {
  std::string function;
  std::string file;
  CodeOrigin origin = CodeOrigin::library;

  int first_line = 0;
  std::ptrdiff_t first_traceable = 0;
  MemoryRange bytecode;
  MemoryRange line_table;
  Address names = 0;
  Address local_names = 0;
  std::unordered_map<std::size_t, CodeSite> sites;
  std::vector<CodeSite::Call*> named_calls;  // of those sites

  // What must still be in memory for this to be the same code: the object, and then its texts.
  std::vector<MemoryRange> identity_ranges;
  std::string identity;
  // These count samples.
  std::uint64_t first_seen = 0;
  std::uint64_t last_checked = 0;
  std::uint64_t next_whole_check = 0;
};

class CodeCache {
 public:
  CodeCache(const PythonInterpreter& python, OwnMemory& memory);

  // True if it had grown too large, and so has dropped every site that it gave.
  bool begin_sample();
  // The sites of the frames that have begun to run, the outermost first. False if a frame is not
  // within any code.
  bool find_sites(std::span<const PythonFrame> innermost_first, std::vector<CodeSite*>& sites);
  // For a site that was found in this sample.
  CodeSite::Call& call_at(CodeSite& site);

 private:
  struct Text {
    std::string utf8;
    MemoryRange range;
    std::string bytes;
  };

  void drop_replaced(std::span<const PythonFrame> frames);
  [[nodiscard]] bool is_same_code(std::string_view was, std::string_view is) const;
  PythonCode* code_at(Address address);
  std::optional<PythonCode> read_code(Address address);
  CodeSite* site_at(PythonCode& code, std::size_t place);
  std::optional<Text> read_text(Address address, std::size_t most_bytes);
  std::optional<MemoryRange> contents_of_bytes(Address address);

  const PythonInterpreter& python_;
  OwnMemory& memory_;
  std::size_t header_bytes_;
  std::deque<PythonCode> codes_;  // with those that were replaced, which a stack may still name
  std::unordered_map<Address, PythonCode*> by_address_;
  std::size_t site_count_ = 0;
  std::uint64_t sample_ = 0;

  // Kept only for their capacity.
  std::vector<std::pair<PythonCode*, std::size_t>> checks_;
  std::vector<MemoryRange> ranges_;
  std::string copied_;
};

}  // namespace stepwatch::detail
