// Adds to a saved run the peak of a CPU that was measured only after it.
#include "format/chunks/table.hpp"
#include "peaks/local_device.hpp"
#include "runtime/embedding.hpp"
#include "system/host.hpp"

namespace stepwatch::detail {
namespace {

bool lacks_what_it_needs(const Peak& peak, const Snapshot& snapshot) {
  Cost work{.flops = snapshot.steps.work.flops, .bytes = snapshot.steps.work.bytes};
  // Passes and metered sections may have either.
  if (!work.flops && !work.bytes) work = {.flops = 1, .bytes = 1};
  return (work.flops && !peak.flops) || (work.bytes && !peak.bandwidth);
}

}  // namespace

std::set<std::string> fill_in_cpu_peaks(const Run& run) {
  std::set<std::string> unknown;
  const std::optional<Basis>& whole = run.snapshot.throughput.basis;
  if (!whole || whole->peak.device != LocalCpu::find().name() ||
      !lacks_what_it_needs(whole->peak, run.snapshot))
    return unknown;
  for (const Process& process : run.processes) {
    if (!process.ended || process.host != host_name()) continue;
    std::optional<ProcessBasis> saved = read_run_file(process.file).basis;
    // A figure that the program gave must stay.
    if (!saved || saved->basis.peak.flops_source == "argument" ||
        saved->basis.peak.bandwidth_source == "argument")
      continue;
    Peak& peak = saved->basis.peak;
    const Peak known = find_peak("cpu", peak.dtype);
    if (known.device != peak.device) continue;
    peak = known;
    if (lacks_what_it_needs(peak, run.snapshot)) {
      unknown.insert(peak.dtype);
      continue;
    }
    if (peak.flops_source == "measured") saved->share_id = cpu_share_id();
    std::string chunk;
    append_chunk(chunk, kBasisChunk.tag, encode_basis(*saved));
    File file = File::for_writing(process.file);
    file.write(file.size(), chunk);
    file.close();
  }
  return unknown;
}

}  // namespace stepwatch::detail
