// What the manual's C++ fragments take for granted.
#pragma once

#include <chrono>
#include <cstdint>
#include <iostream>
#include <numeric>
#include <optional>
#include <stepwatch/stepwatch.hpp>
#include <string>
#include <vector>

inline const std::vector<float> a(1000, 1);
inline const std::vector<float> b(1000, 2);
inline const std::vector<std::int64_t> context_lengths{10, 20};
inline const stepwatch::Stream stream = stepwatch::host_stream();
inline const double flops = 1e3;
inline const double bytes = 1e3;
inline const int layer = 0;

inline float dot(const std::vector<float>& left, const std::vector<float>& right) {
  return std::inner_product(left.begin(), left.end(), right.begin(), 0.0F);
}
inline float old_kernel() { return dot(a, b) + dot(b, b); }
inline float new_kernel() { return dot(a, b); }
