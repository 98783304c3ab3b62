// The two formulas that need no model.
#include <stepwatch/throughput.hpp>

#include "data/require.hpp"

namespace stepwatch {

double mfu(double n_params, double tokens, Seconds time, double peak_flops) {
  detail::require_amount("n_params", n_params);
  detail::require_amount("tokens", tokens);
  detail::require_positive("seconds", time.count());
  detail::require_positive("peak_flops", peak_flops);
  return 6 * n_params * tokens / time.count() / peak_flops;
}

double flops_per_token(double n_params, double n_layers, double d_model, double seq_len) {
  detail::require_amount("n_params", n_params);
  detail::require_amount("n_layers", n_layers);
  detail::require_amount("d_model", d_model);
  detail::require_amount("seq_len", seq_len);
  return (6 * n_params) + (12 * n_layers * d_model * seq_len);
}

}  // namespace stepwatch
