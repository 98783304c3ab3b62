#include <stepwatch/stepwatch.h>

#include <array>
#include <cmath>
#include <memory>

#include "support.hpp"

extern "C" void record_from_c(stepwatch_recorder* recorder);

namespace stepwatch::test {
namespace {

TEST(CApi, RecordsUnderTheCppSectionThatCalledIt) {
  reset();
  {
    STEPWATCH_SECTION("caller");
    record_from_c(nullptr);
  }
  const Snapshot seen = snapshot();
  EXPECT_EQ(seen.at({"caller", "decode"}).count(), 1);
  EXPECT_EQ(ms(seen.at({"caller", "decode", "kernel"}).per_layer.at(3).total()), 250);
}

TEST(CApi, SavesAndReadsItsOwnRecorder) {
  const ScratchFolder folder;
  stepwatch_recorder* recorder = stepwatch_recorder_create();
  ASSERT_TRUE(stepwatch_start(recorder, folder.path().c_str()));
  record_from_c(recorder);
  stepwatch_snapshot* seen = stepwatch_snapshot_take(recorder, true);
  const std::unique_ptr<char, void (*)(char*)> after_reset(
      stepwatch_report_and_reset(recorder, "next"), stepwatch_free);
  stepwatch_recorder_destroy(recorder);

  const std::array path{"decode", "kernel"};
  const stepwatch_timing* kernel = stepwatch_snapshot_section(seen, path.data(), path.size());
  EXPECT_EQ(stepwatch_timing_count(kernel), 1);
  EXPECT_EQ(stepwatch_timing_total(kernel), 0.25);
  EXPECT_EQ(stepwatch_timing_self(kernel), 0.25);
  EXPECT_EQ(stepwatch_timing_mean(kernel), 0.25);
  EXPECT_EQ(stepwatch_timing_percentile(kernel, 99), 0.25);
  EXPECT_EQ(stepwatch_timing_count(stepwatch_snapshot_steps(seen)), 1);
  EXPECT_STREQ(stepwatch_snapshot_key(seen, 0), "calls/decode");
  EXPECT_EQ(stepwatch_snapshot_value(seen, "counter/requests"), 2.5);
  EXPECT_EQ(stepwatch_snapshot_value(seen, "step/samples"), 8);
  EXPECT_TRUE(std::isnan(stepwatch_snapshot_value(seen, "step/tokens")));
  EXPECT_THAT(after_reset.get(), HasSubstr("Nothing was recorded"));
  EXPECT_EQ(read_run(folder.path()).snapshot.gauges.at("queue"), 4);
  stepwatch_snapshot_destroy(seen);
}

TEST(CApi, SaysWhyACallFailed) {
  EXPECT_FALSE(stepwatch_start(nullptr, "/dev/null/runs"));
  EXPECT_THAT(stepwatch_last_error(), HasSubstr("/dev/null/runs"));
  EXPECT_FALSE(stepwatch_start(nullptr, nullptr));
  EXPECT_STREQ(stepwatch_last_error(), "the folder is NULL");
  EXPECT_EQ(stepwatch_format_table(nullptr, "title"), nullptr);
  EXPECT_TRUE(std::isnan(stepwatch_timing_total(nullptr)));
}

}  // namespace
}  // namespace stepwatch::test
