#include "runtime/stacks/worker_stack.hpp"

#include <algorithm>
#include <vector>

#include "base/text.hpp"
#include "data/stacks/stack_samples.hpp"
#include "format/encoding/bytes.hpp"

namespace stepwatch::detail {
namespace {

constexpr std::size_t kLongestWorkerText = 1024;

// Where multiprocessing begins a child: by a fork, or else by a spawn or a fork server.
bool begins_child(const CodeLine* code) {
  return (code->function.ends_with("_launch") &&
          code->file.ends_with("multiprocessing/popen_fork.py")) ||
         (code->function == "_main" && code->file.ends_with("multiprocessing/spawn.py"));
}

void drop_frames_before_entry(std::vector<const CodeLine*>& lines) {
  const bool is_whole = lines.size() < kMostFrames;
  const auto last = std::ranges::find_if(lines.rbegin(), lines.rend(), begins_child);
  auto entry = last != lines.rend() ? std::prev(last.base()) : lines.begin();
  const auto loop = std::find_if(entry, lines.end(), [](const CodeLine* code) {
    return code->function == "_worker_loop" && !code->is_own;
  });
  if (loop != lines.end()) {
    entry = loop;
  } else if (last == lines.rend() && !is_whole) {
    entry += kMostFrames / 2;  // it was in the middle, which the reader left out
  }
  lines.erase(lines.begin(), entry);
}

std::string encode_lines(const std::vector<const CodeLine*>& lines) {
  ByteWriter out;
  for (const CodeLine* code : lines) {
    out.text(std::string_view(code->function).substr(0, kLongestWorkerText));
    out.text(std::string_view(code->file).substr(0, kLongestWorkerText));
    out.number((static_cast<std::uint64_t>(std::max(code->line, 0)) * 2) + (code->is_own ? 1 : 0));
  }
  return out.bytes();
}

}  // namespace

std::string encode_worker_stack(const StackTable& table, StackId stack, std::size_t most_bytes) {
  if (stack == kEmptyStack) return {};
  std::vector<const CodeLine*> lines = table.lines_of(stack);
  drop_frames_before_entry(lines);
  for (;;) {
    std::string bytes = encode_lines(lines);
    if (bytes.size() <= most_bytes) return bytes;
    const auto quarter = std::ssize(lines) / 4;
    lines.erase(lines.begin() + quarter, lines.begin() + (2 * quarter) + 1);
  }
}

std::optional<StackId> decode_worker_stack(std::string_view bytes, StackTable& into) {
  std::vector<CodeLine> lines;
  try {
    for (ByteReader in(bytes); !in.at_end();) {
      if (lines.size() > kMostFrames) return std::nullopt;
      CodeLine& code = lines.emplace_back();
      code.function = repair_utf8(in.text());
      code.file = repair_utf8(in.text());
      const std::uint64_t packed = in.number_below(std::uint64_t{1} << 32U, "a line");
      code.line = static_cast<int>(packed / 2);
      code.is_own = packed % 2 == 1;
    }
  } catch (const Malformed&) {
    return std::nullopt;
  }
  StackId stack = kEmptyStack;
  for (const CodeLine& code : lines) stack = into.add_stack(stack, into.add_line(code));
  return stack;
}

}  // namespace stepwatch::detail
