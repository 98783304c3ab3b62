#include <stepwatch/bench.hpp>
#include <utility>

#include "bench/assessment.hpp"
#include "bench/sampler.hpp"
#include "data/require.hpp"

namespace stepwatch::detail {

BenchStats run_bench(const Benchmarked& function, const BenchOptions& options) {
  const auto reset = [&options] {
    try {
      reset_peak_memory(options.stream);
      return true;
    } catch (const Error&) {
      return false;
    }
  };
  return run_bench(function, options,
                   {.reset = reset, .read = [&options] { return peak_memory(options.stream); }});
}

BenchStats run_bench(const Benchmarked& function, const BenchOptions& options,
                     const PeakProbe& peak) {
  require_amount("flops", options.cost.flops);
  require_amount("bytes", options.cost.bytes);
  const SamplingPlan plan(options);
  Sampler sampler(plan);
  Sampled sampled = sampler.warm_up(function);
  // Without a reset, the peak could be that of anything the program did before.
  const bool has_own_peak = options.peak_memory && peak.reset();

  sampler.sample_until_enough([&] { sampler.sample(sampled); },
                              [&](double risk) {
                                const auto uncertainty = median_uncertainty(sampled.times, risk);
                                return uncertainty && *uncertainty <= plan.precision;
                              });

  BenchNotes notes = sampler.notes(sampled);
  if (has_own_peak) notes.peak_memory = peak.read();
  notes.precision = plan.precision;
  notes.cost = options.cost;
  if (options.cost.flops || options.cost.bytes) {
    notes.peak =
        options.peak ? *options.peak : find_peak(plan.is_on_host() ? "cpu" : local_device());
  }
  assess_times(notes, sampled.times, "the time budget ran out after ");
  return to_stats(sampled, std::move(notes));
}

}  // namespace stepwatch::detail
