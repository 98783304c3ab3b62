// A section that declares what each call costs, and so gets its rate:
//
//   { STEPWATCH_METERED_SECTION("gemm", {.flops = 2.0 * m * n * k}); multiply(); }
#pragma once

#include <stepwatch/record.hpp>
#include <stepwatch/work.hpp>
#include <utility>

namespace stepwatch::inline STEPWATCH_SWITCHED {

class [[nodiscard]] MeteredSection {
 public:
  MeteredSection(const Name& name, const Cost& cost, int layer = kNoLayer) noexcept
      : MeteredSection(kCompiledIn ? detail::this_thread() : nullptr, name, cost, layer) {}
  MeteredSection(detail::ThreadState* thread, const Name& name, const Cost& cost,
                 int layer) noexcept
      : cost_(cost) {
    if constexpr (kCompiledIn) span_ = detail::begin_span(thread, name, layer);
  }
  MeteredSection(MeteredSection&& other) noexcept
      : cost_(other.cost_), span_(std::exchange(other.span_, {})) {}
  MeteredSection(const MeteredSection&) = delete;
  MeteredSection& operator=(const MeteredSection&) = delete;
  MeteredSection& operator=(MeteredSection&&) = delete;
  ~MeteredSection() { end(); }

  void end() noexcept {
    if constexpr (kCompiledIn) detail::end_metered_span(std::exchange(span_, {}), cost_);
  }

 private:
  Cost cost_;
  detail::Span span_;
};

}  // namespace stepwatch::inline STEPWATCH_SWITCHED

// STEPWATCH_METERED_SECTION(name, cost) or STEPWATCH_METERED_SECTION(name, cost, layer)
#ifdef STEPWATCH_DISABLE
#define STEPWATCH_METERED_SECTION(...) \
  static_cast<void>(sizeof(::stepwatch::MeteredSection(__VA_ARGS__)))
#else
#define STEPWATCH_METERED_SECTION(...)                                        \
  const ::stepwatch::MeteredSection STEPWATCH_DETAIL_JOIN(stepwatch_section_, \
                                                          __COUNTER__)(__VA_ARGS__)
#endif
