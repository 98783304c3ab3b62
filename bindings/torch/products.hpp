// The FLOPs of torch's operators that multiply matrices, from their arguments.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "abi.hpp"

namespace stepwatch::python::torch {

using Arguments = std::span<const Value>;

// Each function throws if the arguments are not dense, or not those that it expects.
struct Product {
  // Null for an operator that leaves its products to others.
  double (*flops)(Arguments) = nullptr;
  std::size_t factor = 0;  // the argument that has the product's dtype
  // Of attention and of recurrent layers: the length of the sequence.
  std::int64_t (*sequence_length)(Arguments) = nullptr;
  bool uses_cudnn = false;  // on a GPU, where cuDNN has a setting of its own for TF32
};

// `name` is without "aten::". Null for an operator that multiplies no matrices.
const Product* find_product(std::string_view name);

}  // namespace stepwatch::python::torch
