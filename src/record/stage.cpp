#include "record/stage.hpp"

#include <array>
#include <string>

#include "record/profile_book.hpp"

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

}  // namespace

std::string_view without_sampling(std::string_view name) {
  for (std::size_t pass = 0; pass < kPassNames.size(); ++pass) {
    if (name == kUnsampledPassNames[pass]) return kPassNames[pass];
  }
  return name;
}

Stage stage_by_name(std::string_view name) {
  std::string plain = " ";
  for (const char letter : without_sampling(name)) {
    if (std::string_view("_- .").find(letter) != std::string_view::npos) continue;
    plain += letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  }
  plain += ' ';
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

}  // namespace stepwatch::detail
