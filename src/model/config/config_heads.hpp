// What sits on top of the layers, which a config tells only by the class in `architectures`.
#pragma once

#include "model/config/architectures.hpp"

namespace stepwatch::detail {

bool is_class_of(const Architecture& architecture, std::string_view class_name);

void read_head(const ConfigFields& config, const Architecture& architecture, ModelShape& shape);

}  // namespace stepwatch::detail
