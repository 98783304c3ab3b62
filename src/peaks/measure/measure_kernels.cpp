// The multiply-adds are in assembly, so that no compiler can merge, spill or split them. Each loop
// has more independent totals than the FMA units have pipeline stages between them.
#include "peaks/measure/measure_kernels.hpp"

#include <array>
#include <cstring>
#include <numeric>

namespace stepwatch::detail {
namespace {

using FourFloats [[gnu::vector_size(16)]] = float;
using TwoWords [[gnu::vector_size(16)]] = std::uint64_t;

constexpr std::array<float, 2> kFactorsOfOne{0.5F, 2.0F};

template <std::size_t Size>
double sum_of_totals(const std::array<float, Size>& totals) {
  return std::accumulate(totals.begin(), totals.end(), 0.0);
}

// Four places at once keep more cache misses in flight than one does.
template <class Vector>
[[gnu::always_inline]] inline std::uint64_t read_in_four_streams(
    std::span<const std::uint64_t> words) {
  constexpr std::size_t kLanes = sizeof(Vector) / sizeof(std::uint64_t);
  const std::size_t quarter = words.size() / 4;
  Vector sum{};
  for (std::size_t at = 0; at < quarter; at += kLanes) {
#pragma GCC unroll 4
    for (std::size_t stream = 0; stream < 4; ++stream) {
      Vector loaded;
      std::memcpy(&loaded, words.data() + (stream * quarter) + at, sizeof loaded);
      sum += loaded;
    }
  }
  std::uint64_t total = 0;
  for (std::size_t lane = 0; lane < kLanes; ++lane) total += sum[lane];
  return total;
}

std::uint64_t read_portable(std::span<const std::uint64_t> words) {
  return read_in_four_streams<TwoWords>(words);
}

constexpr int kPortableTotals = 14;

double multiply_add_portable(std::uint64_t passes) {
  // Hidden from the compiler, as are the differences between the totals.
  const volatile float hidden_one = 1;
  const FourFloats one = FourFloats{} + hidden_one;
  std::array<FourFloats, kPortableTotals> totals{};
  for (FourFloats& total : totals) total += hidden_one;
  for (; passes != 0; --passes) {
#pragma GCC unroll 16
    for (FourFloats& total : totals) total = (total * one) + one;
  }
  double sum = 0;
  for (const FourFloats& total : totals) {
    for (int lane = 0; lane < 4; ++lane) sum += total[lane] - 1;
  }
  return sum;
}

#ifdef __x86_64__

using FourWords [[gnu::vector_size(32)]] = std::uint64_t;
using EightWords [[gnu::vector_size(64)]] = std::uint64_t;

constexpr std::size_t kX86Totals = 14;

#define STEPWATCH_EACH_TOTAL(instruction) \
  ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13\n" instruction "\n.endr\n"

// clang-format off
#define STEPWATCH_X86_FMA_LOOP(vector, bytes)                                               \
  asm volatile(                                                                             \
      "vzeroall\n"                                                                          \
      "vbroadcastss (%[factors]), %%" vector "14\n"                                         \
      "vbroadcastss 4(%[factors]), %%" vector "15\n"                                        \
      ".p2align 5\n"                                                                        \
      "1:\n"                                                                                \
      STEPWATCH_EACH_TOTAL("vfmadd231ps %%" vector "14, %%" vector "15, %%" vector "\\n")   \
      "dec %[passes]\n"                                                                     \
      "jnz 1b\n"                                                                            \
      STEPWATCH_EACH_TOTAL("vmovups %%" vector "\\n, \\n*" bytes "(%[totals])")             \
      "vzeroupper\n"                                                                        \
      : [passes] "+&r"(passes)                                                              \
      : [factors] "r"(kFactorsOfOne.data()), [totals] "r"(totals.data())                    \
      : "cc", "memory", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7",     \
        "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15")
// clang-format on

double multiply_add_avx2(std::uint64_t passes) {
  std::array<float, kX86Totals * 8> totals{};
  STEPWATCH_X86_FMA_LOOP("ymm", "32");
  return sum_of_totals(totals);
}

double multiply_add_avx512(std::uint64_t passes) {
  std::array<float, kX86Totals * 16> totals{};
  STEPWATCH_X86_FMA_LOOP("zmm", "64");
  return sum_of_totals(totals);
}

#undef STEPWATCH_X86_FMA_LOOP
#undef STEPWATCH_EACH_TOTAL

[[gnu::target("avx2")]] std::uint64_t read_avx2(std::span<const std::uint64_t> words) {
  return read_in_four_streams<FourWords>(words);
}

[[gnu::target("avx512f")]] std::uint64_t read_avx512(std::span<const std::uint64_t> words) {
  return read_in_four_streams<EightWords>(words);
}

#elif defined(__aarch64__)

constexpr std::size_t kNeonTotals = 28;

#define STEPWATCH_EACH_TOTAL(instruction)                                                          \
  ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27\n" instruction \
  "\n.endr\n"

double multiply_add_neon(std::uint64_t passes) {
  std::array<float, kNeonTotals * 4> totals{};
  // clang-format off
  asm volatile(
      "ld2r {v30.4s, v31.4s}, [%[factors]]\n"
      STEPWATCH_EACH_TOTAL("movi v\\n\\().4s, #0")
      "1:\n"
      STEPWATCH_EACH_TOTAL("fmla v\\n\\().4s, v30.4s, v31.4s")
      "subs %[passes], %[passes], #1\n"
      "b.ne 1b\n"
      STEPWATCH_EACH_TOTAL("str q\\n, [%[totals], #\\n*16]")
      : [passes] "+&r"(passes)
      : [factors] "r"(kFactorsOfOne.data()), [totals] "r"(totals.data())
      : "cc", "memory", "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7", "v8", "v9", "v10", "v11",
        "v12", "v13", "v14", "v15", "v16", "v17", "v18", "v19", "v20", "v21", "v22", "v23", "v24",
        "v25", "v26", "v27", "v30", "v31");
  // clang-format on
  return sum_of_totals(totals);
}

#undef STEPWATCH_EACH_TOTAL

#endif

}  // namespace

std::vector<CpuKernel> supported_cpu_kernels() {
  std::vector<CpuKernel> kernels;
#ifdef __x86_64__
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx512f")) {
    kernels.push_back({"AVX-512", kX86Totals * 2 * 16, multiply_add_avx512, read_avx512});
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    kernels.push_back({"AVX2", kX86Totals * 2 * 8, multiply_add_avx2, read_avx2});
  }
#elif defined(__aarch64__)
  kernels.push_back({"NEON", 2 * 4 * kNeonTotals, multiply_add_neon, read_portable});
#endif
  kernels.push_back({"portable", 2 * 4 * kPortableTotals, multiply_add_portable, read_portable});
  return kernels;
}

}  // namespace stepwatch::detail
