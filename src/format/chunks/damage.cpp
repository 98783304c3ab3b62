// LOST: says that something is missing, where the file itself no longer shows it.
#include "base/text.hpp"
#include "format/chunks/table.hpp"

namespace stepwatch::detail {
namespace {

void read_damage(std::string_view payload, RunFile& file, const RunVisitor& /*visit*/) {
  file.place.note_damage(printable(payload));
}

Payloads all_damage(const RunFile& file) {
  return file.damage ? Payloads{*file.damage} : Payloads();
}

}  // namespace

constexpr ChunkKind kDamageChunk{"LOST", nullptr, read_damage, KeepSum{all_damage}};

}  // namespace stepwatch::detail
