#include "model/weights.hpp"

#include <algorithm>
#include <stdexcept>
#include <string_view>

#include "base/lists.hpp"
#include "model/config/json_reader.hpp"

namespace stepwatch::detail {
namespace {

// As transformers names them, which is how a LoRA config does.
struct ProjectionNames {
  std::string_view query, key, value, output, up, down;
};

ProjectionNames projection_names(std::string_view architecture) {
  if (architecture == "gpt2") return {"c_attn", "c_attn", "c_attn", "c_proj", "c_fc", "c_proj"};
  if (architecture == "bert") return {"query", "key", "value", "dense", "dense", "dense"};
  return {"q_proj", "k_proj", "v_proj", "o_proj", "up_proj", "down_proj"};
}

class WeightCounter {
 public:
  explicit WeightCounter(const ModelShape& shape)
      : shape_(shape),
        names_(projection_names(shape.architecture)),
        layers_(real(shape.layers)),
        hidden_(real(shape.hidden_size)),
        heads_(real(shape.heads)),
        key_size_(real(shape.head_size.value_or(shape.hidden_size / shape.heads))),
        value_size_(shape.value_head_size ? real(*shape.value_head_size) : key_size_) {}

  ModelWeights count() {
    add_tables();
    add_attention();
    add_mlps();
    add_norms((layers_ * real(shape_.norms_per_layer)) + 1, hidden_);
    add_head();
    add_classifier();
    check_lora_targets();
    return weights_;
  }

 private:
  // How many of a matrix the model has, and how many of those one token passes through.
  struct Copies {
    double stored;
    double used;
  };

  static double real(std::int64_t size) { return static_cast<double>(size); }

  [[nodiscard]] bool is_adapted(std::string_view name) const {
    const auto& targets = shape_.lora_targets;
    return targets.empty() || std::ranges::count(targets, name) != 0;
  }

  void add_projection(std::string_view name, double inputs, double outputs, bool bias,
                      Copies copies) {
    if (copies.stored == 0 || inputs * outputs == 0) return;
    weights_.parameters += copies.stored * ((inputs * outputs) + (bias ? outputs : 0));
    weights_.projections += copies.stored * inputs * outputs;
    weights_.idle += (copies.stored - copies.used) * inputs * outputs;
    weights_.in_layers += copies.used * inputs * outputs;
    if (is_adapted(name)) {
      const double adapter = real(shape_.lora_rank) * (inputs + outputs);
      weights_.adapters += copies.stored * adapter;
      weights_.in_adapters += copies.used * adapter;
    }
    if (std::ranges::count(seen_, name) == 0) seen_.push_back(name);
  }

  void add_to_each_layer(std::string_view name, double inputs, double outputs, bool bias) {
    add_projection(name, inputs, outputs, bias, {layers_, layers_});
  }

  void add_norms(double count, double size) {
    weights_.parameters += count * size * (shape_.norm_bias ? 2 : 1);
  }

  void add_tables() {
    const auto add_table = [this](std::int64_t rows) {
      weights_.parameters += real(rows) * hidden_;
      weights_.tables += real(rows) * hidden_;
      if (rows > 0) weights_.table_rows += hidden_;
    };
    // A tied table is counted as the head, which reads all of it.
    if (!shape_.tied_head || shape_.head == Head::none) add_table(shape_.vocabulary);
    add_table(shape_.positions);
    add_table(shape_.token_types);
  }

  void add_attention() {
    if (shape_.kv_rank > 0) {
      add_latent_qkv();
    } else {
      add_grouped_qkv();
    }
    add_to_each_layer(names_.output, heads_ * value_size_, hidden_, shape_.output_bias);
    if (shape_.qk_norm) add_norms(2 * layers_, key_size_);
    weights_.pair_width = heads_ * (key_size_ + value_size_);
  }

  void add_grouped_qkv() {
    const double kv_heads = real(shape_.kv_heads.value_or(shape_.heads));
    const bool bias = shape_.qkv_bias;
    weights_.cached_width = kv_heads * (key_size_ + value_size_);
    if (names_.query == names_.key) {  // one matrix, and so one adapter
      add_to_each_layer(names_.query, hidden_, (heads_ * key_size_) + weights_.cached_width, bias);
      return;
    }
    add_to_each_layer(names_.query, hidden_, heads_ * key_size_, bias);
    add_to_each_layer(names_.key, hidden_, kv_heads * key_size_, bias);
    add_to_each_layer(names_.value, hidden_, kv_heads * value_size_, bias);
  }

  void add_latent_qkv() {
    const double query_rank = real(shape_.query_rank);
    const double kv_rank = real(shape_.kv_rank);
    const double rope = real(shape_.rope_size);
    if (shape_.query_rank == 0) add_to_each_layer("q_proj", hidden_, heads_ * key_size_, false);
    add_to_each_layer("q_a_proj", hidden_, query_rank, shape_.qkv_bias);
    add_to_each_layer("q_b_proj", query_rank, heads_ * key_size_, false);
    add_to_each_layer("kv_a_proj_with_mqa", hidden_, kv_rank + rope, shape_.qkv_bias);
    add_to_each_layer("kv_b_proj", kv_rank, heads_ * (key_size_ - rope + value_size_), false);
    add_norms(layers_, query_rank + kv_rank);
    weights_.cached_width = kv_rank + rope;
  }

  void add_mlp(std::int64_t size, bool bias, Copies copies) {
    if (shape_.gated_mlp) add_projection("gate_proj", hidden_, real(size), bias, copies);
    add_projection(names_.up, hidden_, real(size), bias, copies);
    add_projection(names_.down, real(size), hidden_, bias, copies);
  }

  void add_mlps() {
    const double dense = shape_.experts == 0 ? layers_ : real(shape_.dense_layers);
    const double sparse = layers_ - dense;
    add_mlp(shape_.mlp_size, shape_.mlp_bias, {dense, dense});
    add_mlp(shape_.shared_expert_size, false, {sparse, sparse});
    add_mlp(shape_.expert_size.value_or(shape_.mlp_size), false,
            {sparse * real(shape_.experts), sparse * real(shape_.active_experts)});

    const double routers =
        sparse * hidden_ * (real(shape_.experts) + (shape_.shared_expert_gate ? 1 : 0));
    weights_.parameters += routers;
    weights_.in_layers += routers;
  }

  void add_head() {
    if (shape_.head == Head::none) return;
    const double vocabulary = real(shape_.vocabulary);
    weights_.in_head = vocabulary * hidden_;
    if (shape_.head == Head::masked_language_model) {
      weights_.in_head += hidden_ * hidden_;
      weights_.parameters += hidden_ + vocabulary;
      // Untied, transformers keeps a second bias beside the one in use.
      if (!shape_.tied_head) weights_.parameters += vocabulary;
      add_norms(1, hidden_);
    }
    weights_.parameters += weights_.in_head;
  }

  void add_classifier() {
    const double labels = real(shape_.labels);
    weights_.parameters += (labels * hidden_) + (shape_.classifier_bias ? labels : 0);
    if (shape_.pooler) {
      weights_.parameters += (hidden_ * hidden_) + hidden_;
      weights_.pooled = (hidden_ + labels) * hidden_;
    } else {
      weights_.in_head += labels * hidden_;
    }
  }

  void check_lora_targets() const {
    for (const std::string& target : shape_.lora_targets) {
      if (std::ranges::count(seen_, target) != 0) continue;
      throw std::invalid_argument("lora_targets has " + quote_briefly(target) +
                                  ", but this model's projections are " + join(seen_, ", "));
    }
  }

  const ModelShape& shape_;
  ProjectionNames names_;
  double layers_;
  double hidden_;
  double heads_;
  double key_size_;
  double value_size_;
  std::vector<std::string_view> seen_;
  ModelWeights weights_;
};

}  // namespace

ModelWeights count_weights(const ModelShape& shape) {
  const ModelWeights weights = WeightCounter(shape).count();
  if (weights.parameters + weights.adapters >= 0x1p53) {
    throw std::invalid_argument("the sizes give over 9e15 parameters, so one of them is wrong");
  }
  return weights;
}

}  // namespace stepwatch::detail
