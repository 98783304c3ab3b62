#include "system/stacks/python_bytecode.hpp"

#include <algorithm>
#include <initializer_list>
#include <limits>
#include <span>
#include <vector>

namespace stepwatch::detail {
namespace {

unsigned take_byte(std::string_view& bytes) {
  if (bytes.empty()) return 0;
  const auto byte = static_cast<unsigned char>(bytes.front());
  bytes.remove_prefix(1);
  return byte;
}

std::int64_t take_line_change(std::string_view& bytes) {
  std::uint64_t number = 0;
  for (unsigned shift = 0; shift < 36; shift += 6) {
    const unsigned byte = take_byte(bytes);
    number |= std::uint64_t{byte & 63U} << shift;
    if ((byte & 64U) == 0) break;
  }
  const auto size = static_cast<std::int64_t>(number >> 1U);
  return (number & 1U) != 0 ? -size : size;
}

// Pairs of a length in bytes and a change of line: CPython's Objects/lnotab_notes.txt.
std::int64_t lines_before_in_pairs(std::string_view table, std::size_t place) {
  constexpr int kNoLine = -128;
  std::int64_t lines = 0;
  for (std::size_t end = 0; !table.empty() && end <= place * 2;) {
    end += take_byte(table);
    const auto change = static_cast<std::int8_t>(take_byte(table));
    if (change != kNoLine) lines += change;
  }
  return lines;
}

// From 3.11, entries whose first byte alone has its top bit set: CPython's "locations table".
std::int64_t lines_before_in_entries(std::string_view table, std::size_t place) {
  std::int64_t lines = 0;
  for (std::size_t end = 0; !table.empty() && end <= place;) {
    const unsigned first = take_byte(table);
    const unsigned form = (first >> 3U) & 15U;
    end += (first & 7U) + 1;
    if (form == 11 || form == 12) lines += form - 10;
    if (form == 13 || form == 14) lines += take_line_change(table);
    while (!table.empty() && static_cast<unsigned char>(table.front()) < 128)
      table.remove_prefix(1);
  }
  return lines;
}

struct Instruction {
  const Opcode* opcode = nullptr;
  std::size_t place = 0;
  int argument = 0;
  std::optional<std::size_t> target;  // of a jump
  // Of the value stack as it begins, counted from where the call will leave its result.
  std::optional<int> depth;

  [[nodiscard]] bool is(std::initializer_list<std::string_view> names) const {
    return std::ranges::find(names, opcode->name) != names.end();
  }
  [[nodiscard]] bool falls_through() const {
    return !is({"JUMP_FORWARD", "JUMP_ABSOLUTE", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT",
                "RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE"});
  }
};

// Up to the one that covers `last`; none if one on the way is not known.
std::vector<Instruction> instructions_to(const PythonInterpreter& python, std::string_view bytecode,
                                         std::size_t last) {
  std::vector<Instruction> instructions;
  unsigned extension = 0;
  for (std::size_t place = 0; (place * 2) + 1 < bytecode.size();) {
    std::string_view unit = bytecode.substr(place * 2, 2);
    const Opcode& opcode = python.opcodes[take_byte(unit)];
    const unsigned argument = (extension << 8U) | take_byte(unit);
    if (opcode.name.empty() || argument >= 1U << 20U) break;
    Instruction& added = instructions.emplace_back();
    added.opcode = &opcode;
    added.place = place;
    added.argument = static_cast<int>(argument);
    extension = added.is({"EXTENDED_ARG"}) ? argument : 0;
    place += 1 + opcode.caches;
    if (opcode.jump == Opcode::Jump::forward) added.target = place + argument;
    if (opcode.jump == Opcode::Jump::backward) added.target = place - argument;
    if (opcode.jump == Opcode::Jump::absolute) added.target = argument;
    // 3.11 makes a call in two instructions, either of which may do the work.
    if (place > last && !added.is({"PRECALL"})) return instructions;
  }
  return {};
}

// Follows the value stack back from a call to the instruction that put the callable on it.
class CalleeSearch {
 public:
  CalleeSearch(const PythonInterpreter& python, std::span<Instruction> to_call)
      : python_(python), code_(to_call), at_(to_call.size() - 1) {}

  std::optional<CallSite::Name> find() {
    const std::optional<int> effect = effect_of(code_.back(), false);
    if (!effect) return std::nullopt;
    code_.back().depth = 1 - *effect;
    // Under the arguments are the callable and, but for most calls of 3.10, its `self` or a null.
    const int slots = python_.minor_version > 10 || code_.back().is({"CALL_METHOD"}) ? 2 : 1;
    do {
      if (!step_back()) return std::nullopt;
    } while (!ends_at(slots) || here().target ||
             here().is({"POP_TOP", "PRECALL", "NOP", "EXTENDED_ARG", "NOT_TAKEN"}));
    const std::size_t arguments = code_[at_ + 1].place;

    // Without a method or a null, the two slots are a callable and its first argument.
    bool is_plain_call = slots == 1 || loads_both_slots();
    if (python_.minor_version >= 13 && here().is({"PUSH_NULL"})) is_plain_call = step_back();
    const std::optional<CallSite::Name> name = name_loaded();
    if (!name || is_joined_before(arguments)) return std::nullopt;
    return is_plain_call || (python_.minor_version < 13 && has_null_under()) ? name : std::nullopt;
  }

 private:
  [[nodiscard]] const Instruction& here() const { return code_[at_]; }

  [[nodiscard]] std::optional<int> effect_of(const Instruction& instruction, bool jumps) const {
    const int effect =
        python_.stack_effect(instruction.opcode->plain, instruction.argument, jumps ? 1 : 0);
    return effect < 1024 && effect > -1024 ? std::optional(effect) : std::nullopt;
  }

  // The depth stays unknown in a branch that does not lead to the call, and in a loop's body.
  bool step_back() {
    if (at_ == 0) return false;
    Instruction& instruction = code_[--at_];
    std::optional<int> after = instruction.falls_through() ? code_[at_ + 1].depth : std::nullopt;
    const bool jumps = !after && instruction.target;
    if (jumps) {
      const auto target =
          std::ranges::lower_bound(code_, *instruction.target, {}, &Instruction::place);
      if (target != code_.end()) after = target->depth;
    }
    if (!after) return true;
    const std::optional<int> effect = effect_of(instruction, jumps);
    if (effect) instruction.depth = *after - *effect;
    return effect && *after >= 0;
  }

  [[nodiscard]] bool ends_at(int depth) const {
    return here().depth && code_[at_ + 1].depth == depth;
  }

  [[nodiscard]] bool loads_both_slots() const {
    const bool has_flag = here().argument % 2 != 0;
    return here().is({"LOAD_METHOD"}) ||
           (has_flag && here().is({"LOAD_GLOBAL", "LOAD_SUPER_ATTR"})) ||
           (has_flag && python_.minor_version >= 12 && here().is({"LOAD_ATTR"}));
  }

  [[nodiscard]] std::optional<CallSite::Name> name_loaded() const {
    const int version = python_.minor_version;
    const auto argument = static_cast<std::size_t>(here().argument);
    if (here().is({"LOAD_METHOD", "LOAD_NAME"})) return {{.index = argument}};
    if (here().is({"LOAD_GLOBAL"})) return {{.index = version >= 11 ? argument / 2 : argument}};
    if (here().is({"LOAD_ATTR"})) return {{.index = version >= 12 ? argument / 2 : argument}};
    if (here().is({"LOAD_SUPER_ATTR"})) return {{.index = argument / 4}};
    if (here().is({"LOAD_FAST", "LOAD_FAST_CHECK", "LOAD_FAST_BORROW"}) ||
        (version >= 11 && here().is({"LOAD_DEREF"})))
      return {{.index = argument, .is_local = true}};
    if (here().is(
            {"LOAD_FAST_LOAD_FAST", "LOAD_FAST_BORROW_LOAD_FAST_BORROW", "STORE_FAST_LOAD_FAST"}))
      return {{.index = argument % 16, .is_local = true}};
    return std::nullopt;
  }

  // As in (f if flag else g)(), where another path brings its own callable.
  [[nodiscard]] bool is_joined_before(std::size_t arguments) const {
    return std::ranges::any_of(code_.first(at_), [&](const Instruction& earlier) {
      return earlier.target > here().place && earlier.target <= arguments;
    });
  }

  bool has_null_under() {
    while (here().depth.value_or(1) > 0) {
      if (!step_back()) return false;
    }
    return here().is({"PUSH_NULL"}) || (here().is({"LOAD_GLOBAL"}) && loads_both_slots());
  }

  const PythonInterpreter& python_;
  std::span<Instruction> code_;
  std::size_t at_;
};

}  // namespace

int line_at(int minor_version, std::string_view line_table, int first_line, std::size_t place) {
  const std::int64_t line =
      first_line + (minor_version == 10 ? lines_before_in_pairs(line_table, place)
                                        : lines_before_in_entries(line_table, place));
  return static_cast<int>(std::clamp<std::int64_t>(line, 0, std::numeric_limits<int>::max()));
}

CallSite call_at(const PythonInterpreter& python, std::string_view bytecode, std::size_t place) {
  std::vector<Instruction> to_call = instructions_to(python, bytecode, place);
  if (to_call.empty()) return {};
  if (!to_call.back().is({"CALL", "CALL_KW", "CALL_FUNCTION", "CALL_METHOD", "CALL_FUNCTION_KW",
                          "CALL_FUNCTION_EX"}))
    return {.callee = {},
            .is_switch_point = to_call.back().is({"RESUME", "JUMP_BACKWARD", "JUMP_ABSOLUTE"})};
  return {.callee = CalleeSearch(python, to_call).find(),
          .unpacks_arguments = to_call.back().is({"CALL_FUNCTION_EX"})};
}

}  // namespace stepwatch::detail
