// What a Model is counted from. The defaults are Llama's, so a few sizes are enough:
//
//   stepwatch::Model model({.layers = 32, .hidden_size = 4096, .heads = 32, .kv_heads = 8,
//                           .mlp_size = 14336, .vocabulary = 128256});
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace stepwatch {

// What turns the last layer's output into scores over the vocabulary.
enum class Head : std::uint8_t {
  language_model,         // one matrix
  masked_language_model,  // BERT's: a dense layer and a norm, then the matrix and a bias
  none,
};

// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the order is that of initialisers
struct ModelShape {
  std::string architecture = "custom";  // "gpt2" and "bert" also choose the projections' names

  std::int64_t layers = 0;
  std::int64_t hidden_size = 0;
  std::int64_t heads = 0;
  std::optional<std::int64_t> kv_heads{};   // by default `heads`
  std::optional<std::int64_t> head_size{};  // of queries and keys; by default hidden_size / heads
  std::int64_t mlp_size = 0;
  std::int64_t vocabulary = 0;
  bool tied_head = false;  // the head shares the input table
  bool gated_mlp = true;   // three matrices, not two

  bool causal = true;
  std::optional<std::int64_t> window{};         // the keys that a query sees, its own included
  std::optional<std::int64_t> window_layers{};  // how many layers have it; by default all

  // A mixture of experts takes the MLP's place in all layers but `dense_layers` of them.
  std::int64_t experts = 0;
  std::int64_t active_experts = 0;            // that a token is routed to
  std::optional<std::int64_t> expert_size{};  // by default `mlp_size`
  std::int64_t shared_expert_size = 0;        // of all the shared experts together
  bool shared_expert_gate = false;
  std::int64_t dense_layers = 0;

  // A `kv_rank` makes the attention multi-head latent attention (MLA).
  std::int64_t kv_rank = 0;
  std::int64_t query_rank = 0;                    // 0 where queries are projected directly
  std::int64_t rope_size = 0;                     // the part of `head_size` that keys share
  std::optional<std::int64_t> value_head_size{};  // by default `head_size`

  std::int64_t positions = 0;    // rows of a learned position table
  std::int64_t token_types = 0;  // rows of a segment table
  std::int64_t norms_per_layer = 2;
  bool qk_norm = false;
  bool qkv_bias = false;
  bool output_bias = false;  // of the attention's output projection
  bool mlp_bias = false;     // of dense MLPs
  bool norm_bias = false;

  Head head = Head::language_model;
  bool pooler = false;      // a dense layer on one token of each sequence
  std::int64_t labels = 0;  // of a classifier, on the pooled token or else on every token
  bool classifier_bias = false;

  // Only counts of bytes need these. A width includes the scales of a quantised format.
  std::optional<double> weight_bits{};
  // Of all but the layers' projections, such as the tables and the head; by default `weight_bits`.
  std::optional<double> unquantized_bits{};
  std::optional<double> kv_bits{};

  // The share of the multiplied weights that get no gradient; by default 1 with LoRA, else 0.
  std::optional<double> frozen{};
  std::int64_t lora_rank = 0;
  std::vector<std::string> lora_targets{};  // such as "q_proj"; by default every projection

  // The shares of the forward pass that are computed again for the backward pass.
  double recompute = 0;                         // of the layers: 1 if each is checkpointed
  std::optional<double> recompute_attention{};  // of their query-key pairs; by default `recompute`
  double recompute_head = 0;
};

}  // namespace stepwatch
