#pragma once

#include "model/weights.hpp"

namespace stepwatch::detail {

// The FLOPs that a pass spends on each thing that it does.
struct PassCost {
  double token = 0;
  double sequence = 0;
  double pair = 0;  // in one layer
};

double training_flops_a_weight(const ModelShape& shape);

PassCost inference_cost(const ModelWeights& weights);
PassCost training_cost(const ModelShape& shape, const ModelWeights& weights);
// Training, with what is recomputed.
PassCost hardware_cost(const ModelShape& shape, const ModelWeights& weights);

}  // namespace stepwatch::detail
