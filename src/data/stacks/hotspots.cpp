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

// Library functions that only pass a call on, so that their names would tell a user nothing.
bool passes_call_on(const CodeLine& code) {
  static constexpr std::array<std::string_view, 16> kNames{
      "_wrapped_call_impl", "_call_impl", "inner",      "wrapper",          "wrapped",  "_wrapper",
      "decorate_context",   "_fn",        "_bootstrap", "_bootstrap_inner", "<module>", "<lambda>",
      "<listcomp>",         "<genexpr>",  "<dictcomp>", "_worker_loop"};
  const std::string_view name =
      std::string_view(code.function).substr(code.function.rfind('.') + 1);
  return std::ranges::find(kNames, name) != kNames.end() || code.function == "Thread.run";
}

// The time in each library function under one line of the user's.
class CallTimes {
 public:
  void add(Lines under, double seconds) {
    std::set<Key> seen;  // a recursive function counts once
    for (const CodeLine* code : under) {
      if (passes_call_on(*code) || !seen.emplace(code->function, code->file).second) continue;
      Call& call = calls_[{code->function, code->file}];
      call.seconds += seconds;
      call.depth_seconds += seconds * static_cast<double>(seen.size());
      call.by_line[code] += seconds;
    }
  }

  [[nodiscard]] std::vector<LineTime> with_most_of(double seconds) const {
    std::vector<const Call*> large;
    for (const auto& [key, call] : calls_) {
      if (call.seconds > seconds / 2) large.push_back(&call);
    }
    if (large.empty()) return {};
    const auto [outer, inner] = std::ranges::minmax(
        large, {}, [](const Call* call) { return call->depth_seconds / call->seconds; });
    if (outer == inner) return {outer->hottest_line()};
    return {outer->hottest_line(), inner->hottest_line()};
  }

 private:
  using Key = std::pair<std::string_view, std::string_view>;
  struct Call {
    double seconds = 0;
    double depth_seconds = 0;
    std::map<const CodeLine*, double> by_line;

    [[nodiscard]] LineTime hottest_line() const {
      const auto most = std::ranges::max_element(
          by_line, {}, [](const auto& line_and_seconds) { return line_and_seconds.second; });
      return {.code = *most->first, .seconds = seconds};
    }
  };

  std::map<Key, Call> calls_;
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
  std::map<const CodeLine*, std::pair<double, CallTimes>> by_line;
  for (const auto& [stack, seconds] : times) {
    if (stack == kEmptyStack || seconds <= 0) continue;
    const std::vector<const CodeLine*> lines = table.lines_of(stack);
    const std::size_t place = place_to_name(lines);
    auto& [sum, calls] = by_line[lines[place]];
    sum += seconds;
    calls.add(Lines(lines).subspan(place + 1), seconds);
  }
  std::vector<Hotspot> hotspots;
  hotspots.reserve(by_line.size());
  for (const auto& [code, sums] : by_line) {
    hotspots.push_back({.at = {.code = *code, .seconds = sums.first},
                        .calls = sums.second.with_most_of(sums.first)});
  }
  std::ranges::stable_sort(hotspots, std::greater(),
                           [](const Hotspot& hotspot) { return hotspot.at.seconds; });
  return hotspots;
}

Frame frame_of(const LineTime& line, double of_seconds) {
  return {.function = line.code.function,
          .file = line.code.file,
          .line = line.code.line,
          .share = of_seconds > 0 ? std::min(line.seconds / of_seconds, 1.0) : 0};
}

std::string describe_code(const CodeLine& code) {
  if (code.file.empty()) return printable(code.function);
  const std::string place =
      std::filesystem::path(code.file).filename().string() + ":" + std::to_string(code.line);
  return printable(code.function == "<module>" ? place : code.function + " (" + place + ")");
}

std::string describe_hotspot(const Hotspot& hotspot) {
  std::string text = describe_code(hotspot.at.code);
  if (!hotspot.calls.empty()) text += ", which calls " + describe_code(hotspot.calls.front().code);
  if (hotspot.calls.size() > 1)
    text += " and through it " + describe_code(hotspot.calls.back().code);
  return text;
}

}  // namespace stepwatch::detail
