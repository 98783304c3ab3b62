#include <cmath>
#include <sstream>

#include "base/units.hpp"
#include "export/json/json_writer.hpp"
#include "export/text/grid.hpp"
#include "support.hpp"

namespace stepwatch::test {
namespace {

class Table : public OnManualClock {
 public:
  void record_a_job() {
    spend("load", 2s);
    recorder.begin_step();
    for (int step = 0; step < 2; ++step) {
      spend("data", 10ms);
      {
        const Section forward = recorder.section("forward");
        spend("attention", 60ms);
        clock.advance(20ms);
      }
      clock.advance(10ms);
      recorder.work({.tokens = 300, .padded_tokens = 400});
      recorder.step();
    }
    std::thread([this] { recorder.add("prefetch", 250us); }).join();
    recorder.bump("cache_hit", 3000);
    recorder.bump("cache_miss", 1000);
  }
};

TEST_F(Table, IsATreeThatAddsUpToTheStep) {
  record_a_job();
  EXPECT_EQ(recorder.report_and_reset("job"), R"(job
2 steps in 200 ms, 3,000 tokens/s, 25.0% padding, data wait 10.0 ms per step

section          share                total     self  calls     mean      p50      p99      max
step            100.0%               200 ms               2   100 ms   100 ms   100 ms   100 ms
├ forward        80.0%  ████████     160 ms  40.0 ms      2  80.0 ms  80.0 ms  80.0 ms  80.0 ms
│ └ attention    60.0%  ██████       120 ms   120 ms      2  60.0 ms  60.0 ms  60.0 ms  60.0 ms
├ data           10.0%  █           20.0 ms  20.0 ms      2  10.0 ms  10.0 ms  10.0 ms  10.0 ms
└ unattributed   10.0%  █           20.0 ms

outside steps   100.0%               2.00 s
└ load          100.0%  ██████████   2.00 s   2.00 s      1   2.00 s   2.00 s   2.00 s   2.00 s

other threads   100.0%               250 µs
└ prefetch      100.0%  ██████████   250 µs   250 µs      1   250 µs   250 µs   250 µs   250 µs

name            value
cache_hit       3,000  counter
cache_miss      1,000  counter
cache_hit_rate  75.0%  rate
)");
  EXPECT_THAT(recorder.report_and_reset(), HasSubstr("Nothing was recorded"));
}

TEST_F(Table, FitsANarrowAsciiTerminal) {
  record_a_job();
  std::istringstream lines(
      format_table(recorder.snapshot(), "job", {.width = 60, .unicode = false}));
  for (std::string line; std::getline(lines, line);) {
    EXPECT_LE(line.size(), 60);
    EXPECT_TRUE(std::ranges::all_of(line, [](char letter) {
      return letter >= ' ' && letter <= '~';
    })) << line;
  }
  EXPECT_THAT(lines.str(), HasSubstr("attention"));
}

TEST_F(Table, SaysWhenDataLoadingWasNotMeasured) {
  spend("forward", 1ms);
  recorder.step();
  EXPECT_THAT(format_table(recorder.snapshot()), HasSubstr("data wait not measured"));
}

TEST_F(Table, ShowsDashesForAParentThatIsStillOpen) {
  const Section epoch = recorder.section("epoch");
  spend("batch", 1ms);
  EXPECT_THAT(format_table(recorder.snapshot()), ::testing::ContainsRegex("epoch( +-){8}\n"));
}

TEST_F(Table, KeepsNamesFromDrivingTheTerminal) {
  spend("\x1b[31mred\nline", 1ms);
  const std::string text = format_table(recorder.snapshot(), "\x1b[2J");
  EXPECT_THAT(text, Not(HasSubstr("\x1b")));
  EXPECT_THAT(text, HasSubstr(R"(\x1b[31mred\x0aline)"));
  EXPECT_EQ(detail::display_width("注意e\u0301"), 5);
}

TEST_F(Table, FlatKeysTellASlashFromNesting) {
  recorder.add("a/b", 1s);
  {
    const Section outer = recorder.section("a");
    recorder.add("b", 2s);
  }
  const auto flat = as_dict(recorder.snapshot());
  EXPECT_EQ(flat.at(R"(time_s/a\/b)"), 1);
  EXPECT_EQ(flat.at("time_s/a/b"), 2);
}

TEST(Units, SuitEachFigure) {
  std::vector<std::string> shown;
  for (const double seconds :
       {1e-9, 999.4e-9, 999.6e-9, 0.01234, 0.99996, 599.0, 1500.0, 86400.0}) {
    shown.push_back(detail::format_time(Seconds(seconds)));
  }
  EXPECT_THAT(shown, ElementsAre("1 ns", "999 ns", "1.00 us", "12.3 ms", "1.00 s", "599 s",
                                 "25.0 min", "24.0 h"));
}

TEST(Json, EscapesTextAndHasNoNan) {
  detail::JsonWriter json;
  json.object([&] {
    json.field("\"\\\n😀\xFF", std::nan(""));
    json.field("list", std::vector{100000.0, 0.1});
  });
  EXPECT_EQ(json.text(), R"({"\"\\\u000a\ud83d\ude00\ufffd": null, "list": [100000, 0.1]})");
}

}  // namespace
}  // namespace stepwatch::test
