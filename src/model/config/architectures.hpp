// The architectures whose configs can be read, and the readers of each part of their shape.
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

bool is_class_of(const Architecture& architecture, std::string_view class_name);

// What sits on top of the layers, which a config tells only by the class in `architectures`.
void read_head(const ConfigFields& config, const Architecture& architecture, ModelShape& shape);

// Sets the widths that the config states, and leaves the others unknown. `text` is `outer` itself
// or its text_config.
void read_widths(const ConfigFields& text, const ConfigFields& outer, ModelShape& shape);

}  // namespace stepwatch::detail
