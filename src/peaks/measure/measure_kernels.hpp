// Loops that do nothing but multiply and add, or read, for each instruction set.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace stepwatch::detail {

struct CpuKernel {
  std::string_view name;
  int flops_per_pass;
  // Every multiply-add raises one fp32 total by one, and the result is the sum of the totals. So it
  // is half the FLOPs that were really done. `passes` is from 1 to 2^23.
  double (*multiply_add)(std::uint64_t passes);
  // The sum of the words, whose number is a multiple of `kReadGranule`.
  std::uint64_t (*read)(std::span<const std::uint64_t> words);
};

inline constexpr std::size_t kReadGranule = 32;

// Those that this CPU and its operating system can run, the widest first and the portable one last.
std::vector<CpuKernel> supported_cpu_kernels();

}  // namespace stepwatch::detail
