// PATH: the names behind the numbers by which other chunks refer to paths.
#include <algorithm>

#include "format/chunks/table.hpp"
#include "format/encoding/fields.hpp"

namespace stepwatch::detail {
namespace {

// False if its kind is unknown.
bool path_fields(auto& io, auto& parent, auto&& layer, auto& entry) {
  io(parent, layer);
  io.name(entry.name);
  return io.choice(entry.kind, PathKind::gap);
}

Payloads encode_paths(const PathList& paths, std::size_t first) {
  FieldWriter out;
  out(first, paths.size() - first);
  for (const PathEntry& entry : std::span(paths).subspan(first))
    path_fields(out, entry.parent, std::optional(entry.layer), entry);
  return {out.bytes()};
}

Payloads write_paths(const Flush& flush, WriteHistory& history) {
  const std::size_t first = std::max(history.first_to_write(flush.paths.size()), std::size_t{1});
  return first < flush.paths.size() ? encode_paths(flush.paths, first) : Payloads();
}

bool is_pass_of_unknown_phase(const PathEntry& entry) {
  return (entry.kind == PathKind::pass || entry.kind == PathKind::unsampled_pass) &&
         std::ranges::none_of(kPassNames, [&](auto name) { return entry.name.starts_with(name); });
}

void read_paths(std::string_view payload, RunFile& file, const RunVisitor& /*visit*/) {
  FieldReader in(payload, file.paths);
  std::uint64_t id = 0;
  std::uint64_t left = 0;
  for (in(id, left); left > 0; --left, ++id) {
    const PathId own = known_path(id, file.paths);
    std::uint64_t parent = 0;
    std::optional<int> layer;
    PathEntry entry;
    const bool is_known = path_fields(in, parent, layer, entry) && !is_pass_of_unknown_phase(entry);
    if (parent >= own) throw Malformed("a parent is out of range");
    entry.parent = static_cast<PathId>(parent);
    entry.layer = layer.value_or(kNoLayer);
    std::size_t depth = 0;
    for (PathId outer = entry.parent; outer != kRootPath; outer = file.paths[outer].parent) {
      if (++depth >= kMaxDepth) throw Malformed("a path is too deep");
      // Its own time is still true, but a profile could not say which phase it is of.
      if (file.paths[outer].kind == kUnknownPathKind) entry.kind = PathKind::section;
    }
    if (!is_known) entry.kind = kUnknownPathKind;
    file.paths[own] = std::move(entry);
  }
}

Payloads all_paths(const RunFile& file) { return encode_paths(file.paths, 1); }

}  // namespace

constexpr ChunkKind kPathsChunk{"PATH", write_paths, read_paths, KeepSum{all_paths}, "PATH"};

}  // namespace stepwatch::detail
