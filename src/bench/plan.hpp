// The options that `bench` and `compare` share, checked.
#pragma once

#include <stepwatch/bench.hpp>
#include <string_view>

namespace stepwatch::detail {

struct SamplingPlan {
  template <class Options>
  explicit SamplingPlan(const Options& options)
      : stream(options.stream),
        cache(options.cache),
        budget(options.budget),
        warmup(options.warmup),
        precision(options.precision),
        min_samples(options.min_samples),
        batch(options.batch) {
    check();
  }

  Stream stream;
  Cache cache;
  Seconds budget;
  Seconds warmup;
  double precision;
  std::size_t min_samples;
  std::optional<std::uint64_t> batch;

 private:
  void check() const;
};

}  // namespace stepwatch::detail
