#include "data/steps/stage.hpp"

#include <array>
#include <string>

#include "data/profile/profiler_log.hpp"

namespace stepwatch::detail {
namespace {

struct StageNames {
  Stage stage;
  std::string_view names;  // in lower case with no separators, each between spaces
};

constexpr std::array<StageNames, 7> kStageNames{{
    {Stage::input,
     " data dataloader dataloading dataload datawait loaddata loadbatch getbatch nextbatch input"
     " transfer h2d todevice "},
    {Stage::communication,
     " communication comm comms collective allreduce allgather reducescatter alltoall broadcast"
     " barrier gradsync "},
    {Stage::gc, " gc "},
    {Stage::eval, " eval evaluate evaluation val validate validation "},
    {Stage::checkpoint, " checkpoint ckpt save savecheckpoint savemodel "},
    {Stage::compile, " compile compilation "},
    {Stage::prefill, " prefill "},
}};
constexpr std::string_view kUpdateNames =
    " backward bwd optimizer optimizerstep update train trainstep trainingstep learn ";
constexpr std::string_view kRolloutNames = " rollout rollouts collectrollouts generate generation ";

std::string plain_name(std::string_view name) {
  std::string plain = " ";
  for (const char letter : without_sampling(name)) {
    if (std::string_view("_- .").find(letter) != std::string_view::npos) continue;
    plain += letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  }
  return plain + ' ';
}

}  // namespace

std::string_view without_sampling(std::string_view name) {
  for (std::size_t pass = 0; pass < kPassNames.size(); ++pass) {
    if (name == kUnsampledPassNames[pass]) return kPassNames[pass];
  }
  return name;
}

Stage stage_by_name(std::string_view name) {
  const std::string plain = plain_name(name);
  for (const StageNames& known : kStageNames) {
    if (known.names.find(plain) != std::string_view::npos) return known.stage;
  }
  return Stage::other;
}

Stage stage_of(const Path& path) {
  const Stage own = path.empty() ? Stage::other : stage_by_name(path.back());
  for (std::size_t at = 0; own != Stage::other && at + 1 < path.size(); ++at) {
    const Stage outer = stage_by_name(path[at]);
    if (outer == own || is_aside(outer)) return Stage::other;
  }
  return own;
}

Stage stage_round_compilation(const Path& path) {
  if (path.empty() || stage_by_name(path.back()) != Stage::compile) return Stage::other;
  Stage round = Stage::other;
  for (std::size_t at = 0; at + 1 < path.size(); ++at) {
    const Stage outer = stage_by_name(path[at]);
    if (outer == Stage::compile || outer == Stage::prefill) return Stage::other;
    if (round == Stage::other && is_aside(outer)) round = outer;
  }
  return round;
}

LoopRole loop_role_by_name(std::string_view name) {
  const std::string plain = plain_name(name);
  if (kUpdateNames.find(plain) != std::string_view::npos) return LoopRole::update;
  return kRolloutNames.find(plain) != std::string_view::npos ? LoopRole::rollout : LoopRole::none;
}

LoopRole loop_role_of(const Path& path) {
  const LoopRole own = path.empty() ? LoopRole::none : loop_role_by_name(path.back());
  for (std::size_t at = 0; own != LoopRole::none && at + 1 < path.size(); ++at) {
    if (loop_role_by_name(path[at]) == own || is_aside(stage_by_name(path[at])))
      return LoopRole::none;
  }
  return own;
}

bool is_in_rollout(Path path) {
  while (!path.empty() && loop_role_of(path) != LoopRole::rollout) path.pop_back();
  return !path.empty();
}

}  // namespace stepwatch::detail
