// PEAK: the peak that MFU is measured against.
#pragma once

#include <string>

#include "data/rates/meter.hpp"

namespace stepwatch::detail {

std::string encode_basis(const ProcessBasis& basis);

}  // namespace stepwatch::detail
