// What a node of one of llama.cpp's graphs is, by its operator and by llama.cpp's names for
// tensors.
#pragma once

#include <ggml.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <optional>
#include <stepwatch/name.hpp>
#include <string_view>

namespace stepwatch::detail {

inline bool ggml_does_nothing(const ggml_tensor& node) noexcept {
  return node.op == GGML_OP_NONE || node.op == GGML_OP_VIEW || node.op == GGML_OP_RESHAPE ||
         node.op == GGML_OP_PERMUTE || node.op == GGML_OP_TRANSPOSE || ggml_is_empty(&node);
}

inline bool ggml_multiplies(const ggml_tensor& node) noexcept {
  return node.op == GGML_OP_MUL_MAT || node.op == GGML_OP_MUL_MAT_ID;
}

// "blk.3.attn_q" for a product with the weight "blk.3.attn_q.weight"; else empty.
inline std::string_view ggml_weight_of(const ggml_tensor& node) noexcept {
  if (!ggml_multiplies(node)) return {};
  const std::string_view name = node.src[0]->name;
  // A copy on another device is named "CUDA0#blk.3.attn_q.weight#0".
  const std::size_t start = name.find('#') + 1;
  const std::size_t end = name.find(".weight", start);
  return end != std::string_view::npos ? name.substr(start, end - start) : std::string_view();
}

// What decode reads for it: its weights, or the part of the KV cache that it adds to.
inline double ggml_bytes_read(const ggml_tensor& node, std::int64_t cells) noexcept {
  if (!ggml_weight_of(node).empty() && !ggml_is_empty(&node)) {
    const auto bytes = static_cast<double>(ggml_nbytes(node.src[0]));
    if (node.op == GGML_OP_MUL_MAT) return bytes;
    const std::int64_t experts = node.src[0]->ne[2];
    const std::int64_t used = std::min(experts, ggml_nelements(node.src[2]));
    return bytes * static_cast<double>(used) / static_cast<double>(experts);
  }
  const ggml_tensor* cache = node.op == GGML_OP_SET_ROWS ? node.view_src : nullptr;
  if (cache == nullptr || !std::string_view(cache->name).starts_with("cache_")) return 0;
  return static_cast<double>(cache->nb[1]) *
         static_cast<double>(std::min(cells, cache->ne[1] * cache->ne[2]));
}

// A product is named after its weight, and any other node after its operator.
class GgmlOperation {
 public:
  // Many nodes have no name, and are of the layer of the one before.
  GgmlOperation(const ggml_tensor& node, int layer_before) noexcept : layer_(layer_before) {
    std::string_view name = ggml_weight_of(node);
    const std::string_view own = node.name;
    is_product_ = !name.empty() || node.op == GGML_OP_FLASH_ATTN_EXT;
    if (const std::size_t block = name.find("blk."); block != std::string_view::npos) {
      name.remove_prefix(block + 4);
      layer_ = number_at(name).value_or(layer_);
      name.remove_prefix(name.find('.') + 1);
    } else if (name == "output" || name == "token_embd") {
      name = "lm_head";
      layer_ = kNoLayer;
      is_product_ = false;  // its name gives it its role
    } else if (const std::size_t dash = own.rfind('-'); dash != std::string_view::npos) {
      layer_ = number_at(own.substr(dash + 1)).value_or(layer_);
    } else if (own == "norm" || own.starts_with("result_") || own.ends_with("embd")) {
      layer_ = kNoLayer;
    }
    if (name.empty()) name = ggml_op_desc(&node);
    size_ = std::min(name.size(), text_.size());
    std::ranges::transform(name.substr(0, size_), text_.begin(), [](char letter) {
      return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
    });
  }

  [[nodiscard]] std::string_view name() const noexcept { return {text_.data(), size_}; }
  [[nodiscard]] int layer() const noexcept { return layer_; }
  [[nodiscard]] bool is_product() const noexcept { return is_product_; }

 private:
  static std::optional<int> number_at(std::string_view text) noexcept {
    int number = 0;
    const bool read =
        std::from_chars(text.data(), text.data() + text.size(), number).ec == std::errc();
    return read ? std::optional(number) : std::nullopt;
  }

  std::array<char, GGML_MAX_NAME> text_{};
  std::size_t size_ = 0;
  int layer_;
  bool is_product_ = false;
};

}  // namespace stepwatch::detail
