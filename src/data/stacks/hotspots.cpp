#include "data/stacks/hotspots.hpp"

#include <algorithm>
#include <array>
#include <filesystem>
#include <set>
#include <span>
#include <string_view>

#include "base/text.hpp"

namespace stepwatch::detail {
namespace {

using Lines = std::span<const CodeLine* const>;
constexpr std::string_view kLocals = ".<locals>.";

bool is_comprehension(const CodeLine& code) {
  const std::string_view name = unqualified(code);
  return name == "<genexpr>" || (name.starts_with('<') && name.ends_with("comp>"));
}

// The line at that place, under the name of the function that a reader would look for.
CodeLine as_named(Lines lines, std::size_t place) {
  CodeLine code = *lines[place];
  for (; place > 0 && is_comprehension(code); --place) {
    const std::size_t locals = code.function.rfind(kLocals);
    if (locals != std::string::npos) {
      code.function.resize(locals);
    } else if (lines[place - 1]->file == code.file) {  // before Python 3.11, or outside any
      code.function = lines[place - 1]->function;
    } else {
      break;
    }
  }
  if (const std::size_t locals = code.function.rfind(kLocals); locals != std::string::npos) {
    const bool has_no_name = unqualified(code).starts_with('<');
    if (!has_no_name) code.function.erase(0, locals + kLocals.size());
  }
  return code;
}

// The time in each of some functions that are on the stack with one line of the user's.
class FunctionTimes {
 public:
  void add(Lines lines, double seconds) {
    std::set<Key> seen;  // a recursive function counts once
    for (const CodeLine* code : lines) {
      // The sampler keeps such a frame only where all that is under it is stepwatch's own work.
      if (is_in_stepwatch(*code)) break;
      if (passes_call_on(*code) || !seen.emplace(code->function, code->file).second) continue;
      Call& call = calls_[{code->function, code->file}];
      call.seconds += seconds;
      call.depth = std::max(call.depth, seen.size());
      call.by_line[code] += seconds;
    }
  }

  // The outermost and the innermost of those that have over half of it.
  [[nodiscard]] std::vector<LineTime> with_most_of(double seconds) const {
    std::vector<const Call*> large;
    for (const auto& [key, call] : calls_) {
      if (call.seconds > seconds / 2) large.push_back(&call);
    }
    if (large.empty()) return {};
    const auto [outer, inner] = std::ranges::minmax(large, {}, &Call::depth);
    if (outer == inner) return {outer->hottest_line()};
    return {outer->hottest_line(), inner->hottest_line()};
  }

 private:
  using Key = std::pair<std::string_view, std::string_view>;
  struct Call {
    double seconds = 0;
    std::size_t depth = 0;
    std::map<const CodeLine*, double> by_line;

    [[nodiscard]] LineTime hottest_line() const {
      const auto most = std::ranges::max_element(
          by_line, {}, [](const auto& line_and_seconds) { return line_and_seconds.second; });
      return {.code = as_named({&most->first, 1}, 0), .seconds = seconds};
    }
  };

  std::map<Key, Call> calls_;
};

struct LineSums {
  double seconds = 0;
  FunctionTimes calls;
  FunctionTimes callers;

  void add(Lines lines, std::size_t place, const CodeLine& named, double more) {
    seconds += more;
    calls.add(lines.subspan(place + 1), more);
    for (; place > 0; --place) {
      const CodeLine& outer = *lines[place - 1];
      if (!outer.is_own || passes_call_on(outer) || unqualified(outer) == unqualified(named))
        continue;
      callers.add(lines.subspan(place - 1, 1), more);
      return;
    }
  }
};

std::size_t place_to_name(Lines lines) {
  for (std::size_t place = lines.size(); place > 0; --place) {
    if (lines[place - 1]->is_own) return place - 1;
  }
  const auto telling =
      std::ranges::find_if_not(lines, [](const CodeLine* code) { return passes_call_on(*code); });
  return std::min<std::size_t>(telling - lines.begin(), lines.size() - 1);
}

}  // namespace

bool passes_call_on(const CodeLine& code) {
  static constexpr std::array<std::string_view, 12> kNames{
      "_use_grad",        "_wrapped_call_impl", "_call_impl",       "inner", "wrapper",
      "wrapped",          "_wrapper",           "decorate_context", "_fn",   "_bootstrap",
      "_bootstrap_inner", "_worker_loop"};
  const std::string_view name = unqualified(code);
  return name.starts_with('<') || std::ranges::find(kNames, name) != kNames.end() ||
         (name == "run" && code.file.ends_with("/threading.py"));
}

bool is_in_stepwatch(const CodeLine& code) {
  const std::size_t folder = code.file.rfind("/stepwatch/");
  // A whole environment may lie in a folder of that name.
  return !code.is_own && folder != std::string::npos &&
         code.file.find("/python3", folder) == std::string::npos;
}

StackTimes times_of(const StackSamples& stacks, const SampleFilter& counts) {
  StackTimes times;
  for (const StackSample& sample : stacks.samples) {
    for (const ThreadStack& thread : sample.threads) {
      if (counts(sample, thread)) times[thread.stack] += sample.seconds();
    }
  }
  return times;
}

double total_of(const StackTimes& times) {
  double total = 0;
  for (const auto& [stack, seconds] : times) total += seconds;
  return total;
}

std::vector<Hotspot> hotspots_of(const StackTable& table, const StackTimes& times) {
  std::map<CodeLine, LineSums> by_line;
  for (const auto& [stack, seconds] : times) {
    if (stack == kEmptyStack) continue;
    const std::vector<const CodeLine*> lines = table.lines_of(stack);
    const std::size_t place = place_to_name(lines);
    const CodeLine named = as_named(lines, place);
    by_line[named].add(lines, place, named, seconds);
  }
  std::vector<Hotspot> hotspots;
  for (const auto& [code, sums] : by_line) {
    if (sums.seconds <= 0) continue;
    const std::vector<LineTime> callers = sums.callers.with_most_of(sums.seconds);
    hotspots.push_back({.at = {.code = code, .seconds = sums.seconds},
                        .calls = sums.calls.with_most_of(sums.seconds),
                        .caller = callers.empty() ? std::nullopt : std::optional(callers.front())});
  }
  std::ranges::stable_sort(hotspots, std::greater(),
                           [](const Hotspot& hotspot) { return hotspot.at.seconds; });
  return hotspots;
}

std::string_view unqualified(const CodeLine& code) {
  return std::string_view(code.function).substr(code.function.rfind('.') + 1);
}

Frame frame_of(const LineTime& line, double of_seconds) {
  return {.function = std::string(unqualified(line.code)),
          .file = line.code.file,
          .line = line.code.line,
          .share = of_seconds > 0 ? std::min(line.seconds / of_seconds, 1.0) : 0};
}

std::string describe_code(const CodeLine& code) {
  if (code.file.empty()) return printable(code.function);
  const std::filesystem::path file(code.file);
  const bool is_package = file.filename() == "__init__.py";
  const std::string place =
      (is_package ? file.parent_path().filename() / file.filename() : file.filename()).string() +
      ":" + std::to_string(code.line);
  return printable(code.function == "<module>" ? place : code.function + " (" + place + ")");
}

std::string describe_hotspot(const Hotspot& hotspot) {
  std::string text = describe_code(hotspot.at.code);
  if (!hotspot.calls.empty()) text += ", which calls " + describe_code(hotspot.calls.front().code);
  if (hotspot.calls.size() > 1)
    text += " and ends up in " + describe_code(hotspot.calls.back().code);
  return text;
}

}  // namespace stepwatch::detail
