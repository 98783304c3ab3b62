#pragma once

#include <stepwatch/model_shape.hpp>

#include "model/config/config_fields.hpp"

namespace stepwatch::detail {

// Sets the widths that the config states, and leaves the others unknown. `text` is `outer` itself
// or its text_config.
void read_widths(const ConfigFields& text, const ConfigFields& outer, ModelShape& shape);

}  // namespace stepwatch::detail
