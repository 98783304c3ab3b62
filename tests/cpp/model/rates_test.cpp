// MFU and MBU from C++. The Python tests cover the arithmetic in more cases.
#include <array>
#include <atomic>

#include "support.hpp"

namespace stepwatch::test {
namespace {

using ::testing::DoubleEq;
using ::testing::Optional;
using StepRates = OnManualClock;

Model toy_llama() {
  return Model::from_json(R"({"model_type": "llama", "num_hidden_layers": 2, "hidden_size": 8,
      "num_attention_heads": 4, "num_key_value_heads": 2, "intermediate_size": 16,
      "vocab_size": 32, "tie_word_embeddings": false})");
}

TEST_F(StepRates, AModelAndLengthsGiveAnMfuThatIsSaved) {
  recorder.configure({.model = toy_llama(), .peak_flops = 4 * 9216, .warmup = 1});
  start_capture();
  const std::array<std::int64_t, 1> lengths{4};
  for (const Seconds time : {10s, 2s, 2s}) {
    spend("forward", time);
    recorder.work(Pass::training, lengths, {.padded_tokens = 8});
    recorder.step();
  }
  recorder.stop();
  for (const Snapshot& snapshot : {recorder.snapshot(), read_run(folder.path()).snapshot}) {
    EXPECT_THAT(snapshot.throughput.run.mfu(), Optional(DoubleEq(0.5)));
    EXPECT_THAT(snapshot.throughput.warmup.mfu(), Optional(DoubleEq(0.1)));
    EXPECT_THAT(snapshot.throughput.now.padded_tokens_per_s(), Optional(DoubleEq(4)));
    EXPECT_THAT(format_table(snapshot), HasSubstr("(argument)"));
  }
}

TEST_F(StepRates, ABadSettingIsNamed) {
  EXPECT_EQ(error_of([&] { recorder.configure({.peak_flops = -1}); }),
            "peak_flops must be a positive number, not -1");
}

TEST_F(StepRates, SettingsChangeWhileOtherThreadsRecord) {
  constexpr int kCalls = 2000;
  recorder.configure({.flops_per_token = 3});
  std::atomic<bool> done{false};
  std::thread stepping([&] {
    for (int call = 0; call < kCalls; ++call) {
      recorder.section("gemm", {.flops = 1}).end();
      recorder.work({.tokens = 1});
      recorder.step();
    }
    done = true;
  });
  double flops = 0;
  std::uint64_t calls = 0;
  for (bool last = false; !last;) {
    last = done;
    recorder.configure({.flops_per_token = 3, .peak_flops = 1e9});
    const Snapshot snapshot = recorder.snapshot_and_reset();
    flops += snapshot.steps.work.flops.value_or(0);
    if (const SectionStats* gemm = snapshot.find({"gemm"}))
      calls += gemm->throughput.value_or(SectionThroughput()).calls;
  }
  stepping.join();
  EXPECT_EQ(flops, 3 * kCalls);
  EXPECT_EQ(calls, kCalls);
}

TEST_F(StepRates, AMeteredSectionMayEndOnAnotherThreadAfterItsOwnHasGone) {
  std::optional<MeteredSection> section;
  std::thread([&] { section.emplace(recorder.section("copy", {.bytes = 8e9})); }).join();
  clock.advance(2s);
  section.reset();
  EXPECT_EQ(as_dict(recorder.snapshot()).at("bytes_per_s/copy"), 4e9);
}

TEST(MeteredMacros, RecordOnTheHostAndOnAStream) {
  ManualClock device_clock;
  const Stream stream = host_stream(device_clock);
  {
    STEPWATCH_METERED_SECTION("outer", {.flops = 1, .bytes = 2}, 3);
    STEPWATCH_DEVICE_SECTION("gemm", stream, {.flops = 6e12});
    device_clock.advance(2s);
  }
  wait_for_devices();
  const auto flat = as_dict(snapshot());
  EXPECT_GT(flat.at("bytes_per_s/outer"), 0);
  EXPECT_EQ(flat.at("tflops/outer/gemm"), 3);
}

TEST(ThroughputMeter, StartsAveragesAndPauses) {
  ManualClock clock;
  Throughput meter(100, 10, 1000, {.window = 2, .warmup = 0, .clock = clock});
  EXPECT_FALSE(meter.tick());
  clock.advance(1s);
  EXPECT_THAT(meter.tick().value_or(Tick()).mfu, Optional(DoubleEq(0.1)));
  {
    const auto evaluating = meter.paused();
    clock.advance(1h);
  }
  clock.advance(3s);
  const Tick tick = meter.tick({.tokens = 30}).value_or(Tick());
  EXPECT_EQ(ms(tick.dt_avg), 2000);
  EXPECT_THAT(tick.mfu_avg, Optional(DoubleEq(0.1)));
  EXPECT_DOUBLE_EQ(mfu(10, 5, 2s, 300), 0.5);
}

}  // namespace
}  // namespace stepwatch::test
