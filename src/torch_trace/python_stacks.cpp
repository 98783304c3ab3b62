#include "torch_trace/python_stacks.hpp"

#include <algorithm>
#include <map>

#include "base/text.hpp"

namespace stepwatch::detail {
namespace {

constexpr std::size_t kDeepestTraceStack = 256;
constexpr double kLeastNamedShare = 0.2;

// Torch cuts off the folder that a module was imported from, so only its name can tell.
bool is_library_file(std::string_view file) {
  constexpr std::string_view kLibraries =
      " PIL _collections_abc abc accelerate albumentations asyncio collections concurrent "
      "contextlib copy datasets deepspeed diffusers enum functools gzip importlib inspect json "
      "lightning logging multiprocessing numpy os pandas pathlib peft pickle pyarrow "
      "pytorch_lightning queue random re runpy scipy selectors sglang socket subprocess "
      "threading timm torch torchaudio torchmetrics torchvision tqdm transformers triton typing "
      "vllm warnings ";
  const std::string package(file.substr(0, file.find_first_of("/.")));
  return file.starts_with("<frozen") || has_any_part(file, "-packages/ /lib/python") ||
         has_part(kLibraries, " " + package + " ");
}

// From "train.py(12): step" or "<built-in method mm of type object at 0x7f>".
std::optional<CodeLine> code_named(std::string_view name) {
  for (const std::string_view prefix : {"<built-in function ", "<built-in method "}) {
    if (!name.starts_with(prefix)) continue;
    name.remove_prefix(prefix.size());
    return CodeLine{.function = repair_utf8(name.substr(0, name.find_first_of(" >"))), .file = ""};
  }
  const std::size_t close = name.find("): ");
  const std::size_t open = name.rfind('(', close);
  if (close == std::string_view::npos || open == std::string_view::npos) return std::nullopt;
  if (name.starts_with("stepwatch/_")) return std::nullopt;  // a hook of automatic recording

  return CodeLine{.function = repair_utf8(name.substr(close + 3)),
                  .file = repair_utf8(name.substr(0, open)),
                  .line = parse_number<int>(name.substr(open + 1, close - open - 1)).value_or(0),
                  .is_own = !is_library_file(name.substr(0, open))};
}

}  // namespace

std::optional<Hotspot> hottest_function(const ProfilerEvents& events, const TimeUnion& moments) {
  struct OpenCall {
    TimeRange range;
    StackId stack = kEmptyStack;
  };
  StackTable table;
  StackTimes shares;
  std::map<TextId, std::optional<LineId>> lines;
  std::vector<OpenCall> open{{.range = events.extent()}};
  for (const NamedRange& call : events.loop().functions) {
    while (open.size() > 1 && open.back().range.end <= call.start) open.pop_back();
    const TimeRange range = call.within(open.back().range);
    const std::int64_t ns = moments.ns_within(range);
    if (ns == 0 || open.size() == kDeepestTraceStack) continue;
    const auto [line, is_new] = lines.try_emplace(call.name);
    if (const auto code = is_new ? code_named(events.names()[call.name]) : std::nullopt)
      line->second = table.add_line(*code);
    const std::optional<LineId> id = line->second;
    if (!id) continue;
    const double share = static_cast<double>(ns) / static_cast<double>(moments.ns());
    shares[open.back().stack] -= share;
    open.push_back({.range = range, .stack = table.add_stack(open.back().stack, *id)});
    shares[open.back().stack] += share;
  }
  const std::vector<Hotspot> hotspots = hotspots_of(table, shares);
  if (hotspots.empty() || hotspots.front().at.seconds < kLeastNamedShare) return std::nullopt;
  return hotspots.front();
}

}  // namespace stepwatch::detail
