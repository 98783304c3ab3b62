#include "model/pass_cost.hpp"

namespace stepwatch::detail {

// Forward, the input's gradient and the weight's own gradient are 2 each.
double training_flops_a_weight(const ModelShape& shape) {
  return 6 - (2 * shape.frozen.value_or(shape.lora_rank > 0 ? 1 : 0));
}

// Adapters are taken to be merged into the weights for inference.
PassCost inference_cost(const ModelWeights& weights) {
  return {.token = 2 * (weights.in_layers + weights.in_head),
          .sequence = 2 * weights.pooled,
          .pair = 2 * weights.pair_width};
}

PassCost training_cost(const ModelShape& shape, const ModelWeights& weights) {
  const double each = training_flops_a_weight(shape);
  return {.token = (each * (weights.in_layers + weights.in_head)) + (6 * weights.in_adapters),
          .sequence = each * weights.pooled,
          .pair = 6 * weights.pair_width};
}

PassCost hardware_cost(const ModelShape& shape, const ModelWeights& weights) {
  PassCost cost = training_cost(shape, weights);
  cost.token += 2 * shape.recompute * (weights.in_layers + weights.in_adapters);
  cost.token += 2 * shape.recompute_head * weights.in_head;
  cost.sequence += 2 * shape.recompute_head * weights.pooled;
  cost.pair += 2 * shape.recompute_attention.value_or(shape.recompute) * weights.pair_width;
  return cost;
}

}  // namespace stepwatch::detail
