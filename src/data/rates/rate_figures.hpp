// The rates by name, for everything that writes them out.
#pragma once

#include <array>
#include <optional>
#include <stepwatch/rates.hpp>

namespace stepwatch::detail {

struct RateFigure {
  const char* name;
  std::optional<double> (Rates::*get)() const noexcept;
};

inline constexpr std::array<RateFigure, 8> kRateFigures{{
    {"tokens_per_s", &Rates::tokens_per_s},
    {"padded_tokens_per_s", &Rates::padded_tokens_per_s},
    {"samples_per_s", &Rates::samples_per_s},
    {"tflops", &Rates::tflops},
    {"bytes_per_s", &Rates::bytes_per_s},
    {"mfu", &Rates::mfu},
    {"hfu", &Rates::hfu},
    {"mbu", &Rates::mbu},
}};

struct RateSpan {
  const char* name;
  Rates ThroughputStats::* member;
};

inline constexpr std::array<RateSpan, 4> kRateSpans{{{"now", &ThroughputStats::now},
                                                     {"window", &ThroughputStats::window},
                                                     {"run", &ThroughputStats::run},
                                                     {"warmup", &ThroughputStats::warmup}}};

struct SectionFigure {
  const char* name;
  std::optional<double> SectionThroughput::* member;
};

inline constexpr std::array<SectionFigure, 4> kSectionFigures{{
    {"tflops", &SectionThroughput::tflops},
    {"bytes_per_s", &SectionThroughput::bytes_per_s},
    {"mfu", &SectionThroughput::mfu},
    {"mbu", &SectionThroughput::mbu},
}};

}  // namespace stepwatch::detail
