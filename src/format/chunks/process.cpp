// PROC: which process, of which run, a file is from.
#include "format/chunks/table.hpp"
#include "format/encoding/fields.hpp"
#include "system/secrets.hpp"

namespace stepwatch::detail {
namespace {

constexpr auto kIdentityFields = [](auto& io, auto& identity) {
  auto& process = identity.process;
  io(identity.run_id, process.host, process.pid, process.parent_pid, process.rank,
     process.world_size, process.device);
  io.finite(process.started_unix_s);
  io(identity.start_ns, process.command);
  if (io.at_end()) return;
  io.list(process.definitions, [&](auto& name) { io.name(name); });
};

Payloads write_process(const Flush& flush, WriteHistory& history) {
  return history.if_changed(encode_identity(flush.identity));
}

void read_process(std::string_view payload, RunFile& file, const RunVisitor& /*visit*/) {
  file.identity = decode_identity(payload);
}

}  // namespace

std::string encode_identity(const Identity& identity) { return encode(kIdentityFields, identity); }

Identity decode_identity(std::string_view payload) {
  PathList none;
  auto identity = decode<Identity>(kIdentityFields, payload, none);
  identity.process.command = mask_secrets(std::move(identity.process.command));  // 0.1.0 saved them
  return identity;
}

constexpr ChunkKind kProcessChunk{"PROC", write_process, read_process, KeepLatest{}, "PROC"};

}  // namespace stepwatch::detail
