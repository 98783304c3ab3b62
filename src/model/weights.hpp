// A shape's weights, summed once by how they are used, so that counting need not visit layers.
#pragma once

#include <stepwatch/model_shape.hpp>

namespace stepwatch::detail {

// Whole numbers. A model is refused unless a double holds its parameters exactly.
struct ModelWeights {
  double parameters = 0;
  double idle = 0;  // in the experts that a token is not routed to
  double adapters = 0;

  // What a token is multiplied by.
  double in_layers = 0;
  double in_head = 0;
  double in_adapters = 0;
  double pooled = 0;  // only one token of a sequence

  // Parts of `parameters` that a decode step reads in a way of their own.
  double projections = 0;  // of the layers, experts included: what quantisation narrows
  double tables = 0;       // those that are only looked up
  double table_rows = 0;   // what a token looks up in them

  // In one layer.
  double pair_width = 0;    // multiply-adds of a query-key pair, over all heads
  double cached_width = 0;  // values that a token leaves in the KV cache
};

// The FLOPs that a pass spends on each thing that it does.
struct PassCost {
  double token = 0;
  double sequence = 0;
  double pair = 0;  // in one layer
};

// Of a shape that passed check_shape.
ModelWeights count_weights(const ModelShape& shape);

}  // namespace stepwatch::detail
