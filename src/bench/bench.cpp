#include <algorithm>
#include <stepwatch/bench.hpp>
#include <utility>

#include "base/sums.hpp"
#include "base/units.hpp"
#include "bench/order_statistics.hpp"
#include "bench/sampler.hpp"
#include "data/finding_catalogue.hpp"
#include "data/rates/rate_sums.hpp"
#include "data/require.hpp"

namespace stepwatch::detail {
namespace {

constexpr double kNoisySpread = 0.1;  // the interquartile range, as a share of the median

// Half the interval's width, as a share of the median.
std::optional<double> median_uncertainty(const std::vector<double>& times, double risk) {
  const auto [median, bounds] = estimate_median(times, risk);
  if (!bounds) return std::nullopt;
  const double width = bounds->high - bounds->low;
  return width == 0 ? 0 : width / 2 / (median > 0 ? median : bounds->high);
}

std::optional<Finding> noise_finding(std::vector<double> times) {
  std::ranges::sort(times);
  const Seconds low(interpolated_percentile(times, 25));
  const Seconds high(interpolated_percentile(times, 75));
  if ((high - low).count() <= kNoisySpread * interpolated_percentile(times, 50)) {
    return std::nullopt;
  }
  return make_finding(kFindings.bench_noisy, "the middle half of the samples spans " +
                                                 format_time(low) + " to " + format_time(high) +
                                                 ".");
}

Finding unstable_finding(std::size_t samples, std::optional<double> uncertainty, double precision) {
  const std::string state = uncertainty
                                ? "with the median known within " + format_percent(*uncertainty) +
                                      ", not " + format_number(100 * precision) + "%"
                                : "too few to tell how well the median is known";
  return make_finding(
      kFindings.bench_unstable,
      "the budget ran out after " + counted(samples, "sample") + ", " + state + ".");
}

void add_rates(BenchNotes& notes, const Sampled& sampled, const BenchOptions& options) {
  const bool on_host = options.stream.label() == host_stream().label();
  const Peak& peak = notes.peak.emplace(options.peak ? *options.peak
                                                     : find_peak(on_host ? "cpu" : local_device()));
  std::vector<double> times = sampled.times;
  std::ranges::sort(times);
  const double seconds = interpolated_percentile(times, 50);
  const std::optional<double> flops_per_s = ratio(options.cost.flops, seconds);
  SectionThroughput& rates = notes.throughput.emplace();
  rates.calls = times.size() * notes.batch.value_or(1);
  rates.tflops = ratio(flops_per_s, 1e12);
  rates.bytes_per_s = ratio(options.cost.bytes, seconds);
  rates.mfu = ratio(flops_per_s, peak.flops);
  rates.mbu = ratio(rates.bytes_per_s, peak.bandwidth);
  rates.bound = bound_of(rates.mfu, rates.mbu);
}

}  // namespace

BenchStats run_bench(const Repeater& repeat, const BenchOptions& options) {
  const auto reset = [&options] {
    try {
      reset_peak_memory(options.stream);
      return true;
    } catch (const Error&) {
      return false;
    }
  };
  return run_bench(repeat, options,
                   {.reset = reset, .read = [&options] { return peak_memory(options.stream); }});
}

BenchStats run_bench(const Repeater& repeat, const BenchOptions& options, const PeakProbe& peak) {
  require_amount("flops", options.cost.flops);
  require_amount("bytes", options.cost.bytes);
  const SamplingPlan plan(options);
  Sampler sampler(plan);
  Sampled sampled = sampler.warm_up(repeat);
  // Without a reset, the peak could be that of anything the program did before.
  const bool has_own_peak = options.peak_memory && peak.reset();

  std::optional<double> uncertainty;
  const auto is_stable = [&] { return uncertainty && *uncertainty <= plan.precision; };
  sampler.sample_until_enough([&] { sampler.sample(sampled); },
                              [&](double risk) {
                                uncertainty = median_uncertainty(sampled.times, risk);
                                return is_stable();
                              });

  BenchNotes notes = sampler.notes(sampled);
  if (has_own_peak) notes.peak_memory = peak.read();
  if (options.cost.flops || options.cost.bytes) add_rates(notes, sampled, options);
  if (auto noise = noise_finding(sampled.times)) notes.findings.push_back(std::move(*noise));
  if (!is_stable()) {
    notes.findings.push_back(unstable_finding(sampled.times.size(), uncertainty, plan.precision));
  }
  return to_stats(options.label, sampled, std::move(notes));
}

}  // namespace stepwatch::detail
