// What slows a GPU: fp32 products without TF32, launches that block, and unpinned copies.
#include "base/units.hpp"
#include "diagnosis/pitfalls/checks.hpp"

namespace stepwatch::detail {
namespace {

// Products run no faster than the peak, so they take at least the MFU's share of the time.
constexpr double kCostlyFp32Mfu = 0.25;
constexpr double kCostlyWithoutQueue = 0.2;  // of the steps' time
constexpr double kAlwaysBusy = 0.95;
constexpr double kCostlyCopies = 0.05;
// A smaller copy takes as long from pinned memory.
constexpr std::uint64_t kLeastCopyToPin = 256 << 10U;

}  // namespace

std::optional<Pitfall> find_unused_tf32(const CheckedProcess& checked) {
  const std::optional<Basis>& basis = checked.snapshot.throughput.basis;
  const double mfu = checked.snapshot.throughput.run.mfu().value_or(0);
  if (!checked.process.facts.cuda.value_or(CudaSettings()).has_unused_tf32 || !basis ||
      basis->dtype_assumed || basis->peak.dtype != "fp32" || mfu < kCostlyFp32Mfu || mfu > 1)
    return std::nullopt;
  Pitfall pitfall{make_finding(kFindings.tf32_off,
                               "Matrix multiplications run in fp32 with TF32 off, so they leave "
                               "the GPU's tensor cores unused. They take at least " +
                                   whole_percent(mfu) + " of the time.")};
  pitfall.finding.evidence = {{"mfu", mfu}};
  return pitfall;
}

std::optional<Pitfall> find_blocking_launches(const CheckedProcess& checked) {
  const StepRow& steady = checked.process.steady();
  if (!checked.process.facts.cuda.value_or(CudaSettings()).blocks_launches ||
      !steady.is_on_timeline() || steady.total_ns == 0)
    return std::nullopt;
  const double unqueued =
      static_cast<double>(steady.timeline->launching.ns) / static_cast<double>(steady.total_ns);
  if (unqueued < kCostlyWithoutQueue || checked.sensor(Sensor::gpu_busy) >= kAlwaysBusy)
    return std::nullopt;
  Pitfall pitfall{make_finding(
      kFindings.blocking_launches,
      "CUDA_LAUNCH_BLOCKING is set, so the host waits for each kernel before it launches the "
      "next. The GPU has no work queued for " +
          whole_percent(unqueued) + " of the step time.")};
  pitfall.finding.evidence = {{"unqueued_share", unqueued}};
  pitfall.is_same_loss = [](const Finding& each) {
    return is_finding(kFindings.launches, each) || is_kind_of(kFindings.launches_or_wait, each);
  };
  return pitfall;
}

std::optional<Pitfall> find_unpinned_copies(const CheckedProcess& checked) {
  const HostCopies copies = checked.process.facts.copies.value_or(HostCopies());
  const double share = checked.share_in(names_transfer);
  if (copies.largest_unpinned_bytes < kLeastCopyToPin ||
      copies.unpinned_bytes < copies.pinned_bytes || share < kCostlyCopies)
    return std::nullopt;
  Pitfall pitfall{make_finding(kFindings.unpinned_copies, "")};
  pitfall.finding.message = "Copies to the device are from memory that is not pinned, and take " +
                            whole_percent(share) + " of the step time. The largest is " +
                            format_bytes(static_cast<double>(copies.largest_unpinned_bytes)) +
                            pitfall.name_line(", in ", copies.largest_at) + ".";
  pitfall.finding.evidence = {{"copy_share", share}};
  pitfall.is_same_loss = [](const Finding& each) {
    return is_finding(kFindings.copies, each) && each.section &&
           std::ranges::any_of(*each.section, names_transfer);
  };
  return pitfall;
}

}  // namespace stepwatch::detail
