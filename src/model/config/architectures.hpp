// The architectures whose configs can be read.
#pragma once

#include <span>
#include <stepwatch/model_shape.hpp>

#include "model/config/config_fields.hpp"

namespace stepwatch::detail {

struct Architecture {
  std::string_view model_type;
  std::string_view class_prefix;  // "Llama" of LlamaForCausalLM
  bool tied_by_default;
  // All but the vocabulary, the head and the widths.
  ModelShape (*read_layers)(const ConfigFields& config);
};

std::span<const Architecture> known_architectures();

}  // namespace stepwatch::detail
