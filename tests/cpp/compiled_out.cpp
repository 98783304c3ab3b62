#define STEPWATCH_DISABLE
#include <array>
#include <stepwatch/stepwatch.hpp>

// NOLINTNEXTLINE(misc-use-internal-linkage): called from two programs
extern "C" int record_with_calls_compiled_out() {
  int sum = 0;
  const auto twice = stepwatch::timed("twice", [](int value) { return 2 * value; });
  for (const int item : stepwatch::iterate(std::array{1, 2, 3})) {
    STEPWATCH_SECTION("macro", item);
    const stepwatch::Section section("object");
    STEPWATCH_METERED_SECTION("metered", {.flops = 1});
    sum += twice(item);
    stepwatch::add("added", std::chrono::seconds(1));
    stepwatch::bump("counter");
    stepwatch::gauge("gauge", 1);
    stepwatch::work({.tokens = 1});
    stepwatch::work(stepwatch::Pass::decode, {});
    stepwatch::step();
    STEPWATCH_PROFILE_START("first", item);
    STEPWATCH_PROFILE_LAP("second");
    STEPWATCH_PROFILE_STOP("second");
    STEPWATCH_PROFILE_CLEAR();
  }
  return STEPWATCH_PROFILE_REPORT().is_real_data ? 0 : sum;
}
