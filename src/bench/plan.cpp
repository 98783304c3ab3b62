#include "bench/plan.hpp"

#include <cmath>
#include <stdexcept>

#include "analysis/units.hpp"

namespace stepwatch::detail {

void require_not_negative(std::string_view option, double value) {
  if (std::isfinite(value) && value >= 0) return;
  throw std::invalid_argument(std::string(option) + " must be finite and not negative, not " +
                              format_number(value));
}

void SamplingPlan::check() const {
  require_not_negative("the budget", budget.count());
  require_not_negative("the warm-up", warmup.count());
  require_not_negative("precision", precision);
  if (min_samples == 0) throw std::invalid_argument("min_samples must be at least 1");
  if (batch == 0U) throw std::invalid_argument("batch must be at least 1");
  if (cache == Cache::cold && batch > 1U) {
    throw std::invalid_argument(
        "a cold cache needs a batch of 1: the first call would warm it for the rest");
  }
}

}  // namespace stepwatch::detail
