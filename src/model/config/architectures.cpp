// A size never takes transformers' default, which is that of one particular model. Switches and
// windows do, because published configs rely on it.
#include "model/config/architectures.hpp"

#include <algorithm>
#include <array>
#include <set>

namespace stepwatch::detail {
namespace {

constexpr std::int64_t kDefaultSlidingWindow = 4096;

void require_divisor(const ConfigFields& config, std::string_view part, std::string_view whole) {
  const std::int64_t divisor = config.size(part);
  const std::int64_t dividend = config.size(whole);
  if (dividend % divisor == 0) return;
  config.refuse(part, "is " + std::to_string(divisor) + ", which does not divide " +
                          quote_briefly(whole) + ", " + std::to_string(dividend));
}

ModelShape read_layer_sizes(const ConfigFields& config) {
  return {.layers = config.size("num_hidden_layers"),
          .hidden_size = config.size("hidden_size"),
          .heads = config.size("num_attention_heads")};
}

// What Llama and its descendants share.
ModelShape read_grouped_decoder(const ConfigFields& config, bool needs_kv_heads = true) {
  ModelShape shape = read_layer_sizes(config);
  shape.mlp_size = config.size("intermediate_size");
  shape.kv_heads = needs_kv_heads ? config.nullable_size("num_key_value_heads")
                                  : config.optional_size("num_key_value_heads");
  if (shape.kv_heads) require_divisor(config, "num_key_value_heads", "num_attention_heads");
  shape.head_size = config.optional_size("head_dim");
  if (!shape.head_size) require_divisor(config, "num_attention_heads", "hidden_size");
  return shape;
}

void read_attention_bias(const ConfigFields& config, ModelShape& shape) {
  shape.qkv_bias = shape.output_bias = config.flag("attention_bias", false);
}

// How many layers a list with one entry for each gives `kind`, where it is either that or `other`.
std::int64_t count_layers_of_kind(const ConfigFields& config, std::string_view name,
                                  std::int64_t layers, std::string_view kind,
                                  std::string_view other) {
  const std::vector<std::string> kinds = config.texts(name);
  if (std::ssize(kinds) != layers) {
    config.refuse(name, "must have an entry for each of the " + std::to_string(layers) +
                            " layers, not " + std::to_string(kinds.size()));
  }
  for (const std::string& found : kinds) {
    if (found == kind || found == other) continue;
    config.refuse(name, "must hold " + quote_briefly(kind) + " or " + quote_briefly(other) +
                            ", not " + quote_briefly(found));
  }
  return std::ranges::count(kinds, kind);
}

// `layer_types` overrides the architecture's own rule for which layers have the window.
void read_window(const ConfigFields& config, ModelShape& shape, std::int64_t layers_by_rule) {
  const std::optional<std::int64_t> window = config.mentions("sliding_window")
                                                 ? config.optional_size("sliding_window")
                                                 : kDefaultSlidingWindow;
  const std::int64_t layers = config.has("layer_types")
                                  ? count_layers_of_kind(config, "layer_types", shape.layers,
                                                         "sliding_attention", "full_attention")
                                  : layers_by_rule;
  if (!window || layers == 0) return;
  shape.window = window;
  if (layers < shape.layers) shape.window_layers = layers;
}

std::int64_t qwen_window_boundary(const ConfigFields& config, const ModelShape& shape) {
  return std::min(config.optional_size("max_window_layers", 0).value_or(28), shape.layers);
}

void read_qwen_window(const ConfigFields& config, ModelShape& shape) {
  if (!config.flag("use_sliding_window", false)) return;
  read_window(config, shape, shape.layers - qwen_window_boundary(config, shape));
}

void read_routing(const ConfigFields& config, ModelShape& shape, std::string_view experts) {
  shape.experts = config.size(experts);
  shape.active_experts = config.size("num_experts_per_tok");
  if (shape.active_experts <= shape.experts) return;
  config.refuse("num_experts_per_tok", "is " + std::to_string(shape.active_experts) +
                                           ", more than " + quote_briefly(experts) + ", " +
                                           std::to_string(shape.experts));
}

void read_qwen_experts(const ConfigFields& config, ModelShape& shape) {
  read_routing(config, shape, config.either("num_experts", "num_local_experts"));
  shape.expert_size = config.size("moe_intermediate_size");
  const std::int64_t step = config.optional_size("decoder_sparse_step").value_or(1);
  std::set<std::int64_t> made_dense;
  for (const std::int64_t layer : config.indices("mlp_only_layers")) {
    if (layer < shape.layers && (layer + 1) % step == 0) made_dense.insert(layer);
  }
  shape.dense_layers = shape.layers - (shape.layers / step) + std::ssize(made_dense);
}

ModelShape read_llama(const ConfigFields& config) {
  ModelShape shape = read_grouped_decoder(config, /*needs_kv_heads=*/false);
  read_attention_bias(config, shape);
  shape.mlp_bias = config.flag("mlp_bias", false);
  return shape;
}

ModelShape read_mistral(const ConfigFields& config) {
  ModelShape shape = read_grouped_decoder(config);
  read_window(config, shape, shape.layers);
  return shape;
}

ModelShape read_mixtral(const ConfigFields& config) {
  ModelShape shape = read_grouped_decoder(config);
  if (config.has("sliding_window")) read_window(config, shape, shape.layers);
  read_routing(config, shape, config.either("num_local_experts", "num_experts"));
  return shape;
}

ModelShape read_qwen2(const ConfigFields& config) {
  ModelShape shape = read_grouped_decoder(config);
  shape.qkv_bias = true;
  read_qwen_window(config, shape);
  return shape;
}

ModelShape read_qwen2_moe(const ConfigFields& config) {
  ModelShape shape = read_grouped_decoder(config);
  shape.qkv_bias = config.flag("qkv_bias", true);
  if (config.flag("use_sliding_window", false)) {
    read_window(config, shape, (qwen_window_boundary(config, shape) + 1) / 2);
  }
  read_qwen_experts(config, shape);
  shape.shared_expert_size = config.size("shared_expert_intermediate_size", 0);
  shape.shared_expert_gate = true;
  return shape;
}

ModelShape read_qwen3(const ConfigFields& config) {
  const std::int64_t head_size = config.size("head_dim");
  ModelShape shape = read_grouped_decoder(config);
  shape.head_size = head_size;
  shape.qk_norm = true;
  read_attention_bias(config, shape);
  read_qwen_window(config, shape);
  return shape;
}

ModelShape read_qwen3_moe(const ConfigFields& config) {
  ModelShape shape = read_grouped_decoder(config);
  shape.qk_norm = true;
  read_attention_bias(config, shape);
  if (config.flag("use_sliding_window", false)) read_window(config, shape, shape.layers);
  read_qwen_experts(config, shape);
  return shape;
}

ModelShape read_gemma2(const ConfigFields& config) {
  config.refuse_if_used("use_bidirectional_attention");
  const std::int64_t head_size = config.size("head_dim");
  ModelShape shape = read_grouped_decoder(config);
  shape.head_size = head_size;
  shape.norms_per_layer = 4;
  read_attention_bias(config, shape);
  read_window(config, shape, (shape.layers + 1) / 2);
  return shape;
}

// Without the multi-token-prediction module, which transformers does not build either.
ModelShape read_deepseek_v3(const ConfigFields& config) {
  ModelShape shape = read_layer_sizes(config);
  shape.mlp_size = config.size("intermediate_size");
  shape.kv_rank = config.size("kv_lora_rank");
  shape.query_rank = config.nullable_size("q_lora_rank").value_or(0);
  shape.rope_size = config.size("qk_rope_head_dim", 0);
  shape.head_size = config.size("qk_nope_head_dim") + shape.rope_size;
  shape.value_head_size = config.size("v_head_dim");
  read_attention_bias(config, shape);

  read_routing(config, shape, config.either("n_routed_experts", "num_local_experts"));
  const std::int64_t expert_size = config.size("moe_intermediate_size");
  shape.expert_size = expert_size;
  shape.shared_expert_size = config.nullable_size("n_shared_experts", 0).value_or(0) * expert_size;
  shape.dense_layers = std::min(config.size("first_k_dense_replace", 0), shape.layers);
  if (config.optional_size("moe_layer_freq").value_or(1) != 1) {
    config.refuse("moe_layer_freq", "must be 1, since implementations differ on other values");
  }
  return shape;
}

// GPT-2 and BERT: biases everywhere, and a two-matrix MLP.
ModelShape with_classic_layers(const ConfigFields& config, ModelShape shape) {
  config.refuse_if_used("add_cross_attention");
  config.refuse_if_used("pruned_heads");
  shape.gated_mlp = false;
  shape.qkv_bias = shape.output_bias = shape.mlp_bias = shape.norm_bias = true;
  return shape;
}

ModelShape read_gpt2(const ConfigFields& config) {
  const std::string_view hidden_size = config.either("n_embd", "hidden_size");
  const std::string_view heads = config.either("n_head", "num_attention_heads");
  require_divisor(config, heads, hidden_size);
  return with_classic_layers(
      config, {.layers = config.size(config.either("n_layer", "num_hidden_layers")),
               .hidden_size = config.size(hidden_size),
               .heads = config.size(heads),
               .mlp_size = config.optional_size("n_inner").value_or(4 * config.size(hidden_size)),
               .positions = config.size(config.either("n_positions", "max_position_embeddings"))});
}

ModelShape read_bert(const ConfigFields& config) {
  ModelShape shape = with_classic_layers(config, read_layer_sizes(config));
  require_divisor(config, "num_attention_heads", "hidden_size");
  shape.mlp_size = config.size("intermediate_size");
  shape.causal = config.flag("is_decoder", false);
  shape.positions = config.size("max_position_embeddings");
  shape.token_types = config.optional_size("type_vocab_size").value_or(2);
  const std::string positions = config.text("position_embedding_type").value_or("absolute");
  if (positions != "absolute") {
    config.refuse("position_embedding_type", "must be 'absolute', not " + quote_briefly(positions));
  }
  return shape;
}

}  // namespace

std::span<const Architecture> known_architectures() {
  static constexpr auto kArchitectures = std::to_array<Architecture>({
      {"bert", "Bert", true, read_bert},
      {"deepseek_v3", "DeepseekV3", false, read_deepseek_v3},
      {"gemma2", "Gemma2", true, read_gemma2},
      {"gpt2", "GPT2", true, read_gpt2},
      {"llama", "Llama", false, read_llama},
      {"mistral", "Mistral", false, read_mistral},
      {"mixtral", "Mixtral", false, read_mixtral},
      {"qwen2", "Qwen2", false, read_qwen2},
      {"qwen2_moe", "Qwen2Moe", false, read_qwen2_moe},
      {"qwen3", "Qwen3", false, read_qwen3},
      {"qwen3_moe", "Qwen3Moe", false, read_qwen3_moe},
  });
  return kArchitectures;
}

}  // namespace stepwatch::detail
