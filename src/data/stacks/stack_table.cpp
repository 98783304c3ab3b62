#include "data/stacks/stack_table.hpp"

#include <algorithm>

namespace stepwatch::detail {

LineId StackTable::add_line(const CodeLine& line) {
  if (const auto known = line_ids_.find(line); known != line_ids_.end()) return known->second;
  lines_.push_back(line);
  return line_ids_[line] = static_cast<LineId>(lines_.size() - 1);
}

StackId StackTable::add_stack(StackId caller, LineId line) {
  const std::uint64_t key = (std::uint64_t{caller} << 32U) | line;
  if (const auto known = stack_ids_.find(key); known != stack_ids_.end()) return known->second;
  stacks_.push_back({.caller = caller, .line = line});
  return stack_ids_[key] = static_cast<StackId>(stacks_.size() - 1);
}

std::vector<const CodeLine*> StackTable::lines_of(StackId stack) const {
  std::vector<const CodeLine*> lines;
  for (; stack != kEmptyStack; stack = caller_of(stack)) lines.push_back(&line_of(stack));
  std::ranges::reverse(lines);
  return lines;
}

StackId StackCopier::copy(StackId stack) {
  std::vector<StackId> missing;
  for (; !stacks_.contains(stack); stack = from_.caller_of(stack)) missing.push_back(stack);
  StackId copied = stacks_.at(stack);
  for (; !missing.empty(); missing.pop_back()) {
    const auto [line, is_new] = lines_.try_emplace(from_.line_id_of(missing.back()));
    if (is_new) line->second = to_.add_line(from_.line_of(missing.back()));
    stacks_[missing.back()] = copied = to_.add_stack(copied, line->second);
  }
  return copied;
}

}  // namespace stepwatch::detail
