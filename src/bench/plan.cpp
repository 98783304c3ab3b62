#include "bench/plan.hpp"

#include <stdexcept>

#include "data/require.hpp"

namespace stepwatch::detail {

void SamplingPlan::check() const {
  require_amount("the budget", budget.count());
  require_amount("the warm-up", warmup.count());
  require_amount("precision", precision);
  if (min_samples == 0) throw std::invalid_argument("min_samples must be at least 1");
  if (batch == 0U) throw std::invalid_argument("batch must be at least 1");
  if (cache == Cache::cold && batch > 1U) {
    throw std::invalid_argument(
        "a cold cache needs a batch of 1: the first call would warm it for the rest");
  }
}

}  // namespace stepwatch::detail
