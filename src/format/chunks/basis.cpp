// PEAK: the peak that MFU is measured against.
#include "format/chunks/table.hpp"
#include "format/encoding/fields.hpp"

namespace stepwatch::detail {
namespace {

constexpr auto kBasisFields = [](auto& io, auto& own) {
  auto& peak = own.basis.peak;
  io(peak.device, peak.dtype, peak.flops_source, peak.bandwidth_source, peak.hint,
     own.basis.convention, own.share_id);
  io.cost(peak.flops, peak.bandwidth);
  io(own.basis.devices, own.basis.dtype_assumed);
};

Payloads write_basis(const Flush& flush, WriteHistory& history) {
  return flush.basis ? history.in_two_flushes(encode_basis(*flush.basis)) : Payloads();
}

void read_basis(std::string_view payload, RunFile& file, const RunVisitor& /*visit*/) {
  file.basis = decode<ProcessBasis>(kBasisFields, payload, file.paths);
}

}  // namespace

std::string encode_basis(const ProcessBasis& basis) { return encode(kBasisFields, basis); }

constexpr ChunkKind kBasisChunk{"PEAK", write_basis, read_basis, KeepLatest{}, "PEAK"};

}  // namespace stepwatch::detail
