#include <algorithm>

#include "diagnosis/detect/trend.hpp"
#include "diagnosis/step_facts.hpp"
#include "support.hpp"

namespace stepwatch::test {
namespace {

TEST(Trend, FindsARampWhereverItLiesAndHoweverSmallItIs) {
  constexpr int kSteps = 63;
  for (const double rise : {1e-4, 0.5}) {
    for (int from = 0; from < kSteps - 13; ++from) {
      for (const int width : {12, 13, kSteps - 1 - from}) {
        detail::Trend trend;
        for (int step = 0; step < kSteps; ++step)
          trend.add(step, rise * std::clamp(step - from, 0, width) / width, 0);
        const detail::Ramp ramp = trend.fit(kSteps);
        EXPECT_EQ(ramp.onset, from) << width;
        EXPECT_NEAR(ramp.rise, rise, rise * 1e-5) << from << ' ' << width;
      }
    }
  }
}

TEST(SectionShares, KeepTheirPlacesWhenASectionComesAndGoes) {
  const detail::PathList paths{{}, {}, {.name = "log"}, {.name = "forward"}, {.name = "backward"}};
  detail::StageTable stages;
  const auto shares_of = [&](detail::Shares split) {
    detail::StepRow row;
    row.count = 1;
    row.total_ns = 255;
    row.split = std::move(split);
    return stages.facts_of(row, paths).shares;
  };
  const detail::SectionShares usual{0, 100, 150};
  const detail::SectionShares with_log{0, 100, 150, 5};
  EXPECT_EQ(shares_of({{3, 100}, {4, 150}}), usual);
  EXPECT_EQ(shares_of({{2, 5}, {3, 100}, {4, 150}}), with_log);
  EXPECT_EQ(shares_of({{3, 100}, {4, 150}}), usual);
}

}  // namespace
}  // namespace stepwatch::test
