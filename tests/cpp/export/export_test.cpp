#include <stepwatch/stepwatch.h>

#include <array>
#include <atomic>
#include <fstream>
#include <memory>
#include <sstream>
#include <stepwatch/export.hpp>
#include <string>
#include <thread>

#include "support.hpp"

namespace stepwatch::test {
namespace {

std::string exported_text(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

std::uint64_t exported_calls(const std::string& text) {
  const std::string series = R"(section_duration_seconds_count{section="work",depth="1"} )";
  const std::size_t at = text.find(series);
  return at == std::string::npos ? 0 : std::stoull(text.substr(at + series.size()));
}

TEST(Prometheus, NoScrapeIsLowerThanTheLastWhileThreadsComeAndGoAndReset) {
  constexpr int kThreads = 50;
  constexpr int kCalls = 200;
  Recorder recorder;
  std::atomic<bool> done{false};
  std::thread job([&] {
    for (int thread = 0; thread < kThreads; ++thread) {
      std::thread([&] {
        for (int call = 0; call < kCalls; ++call) recorder.section("work").end();
        recorder.step();
      }).join();
      recorder.reset();
    }
    done.store(true);
  });
  for (std::uint64_t last = 0; !done.load();) {
    const std::uint64_t calls = exported_calls(to_prometheus(recorder));
    EXPECT_GE(calls, last);
    last = calls;
  }
  job.join();
  EXPECT_EQ(exported_calls(to_prometheus(recorder)), kThreads * kCalls);
}

TEST(Export, WritesARunAsMetricsAndAsATrace) {
  const ScratchFolder folder;
  const std::string file = folder.path() + "/out";
  Recorder recorder;
  recorder.start(folder.path());
  recorder.section("work").end();
  recorder.stop();
  const stepwatch::Run run = read_run(folder.path());

  write_prometheus(file, run);
  EXPECT_EQ(exported_calls(exported_text(file)), 1);
  write_trace(file, run);
  EXPECT_THAT(exported_text(file), HasSubstr(R"("ph": "X", "name": "work")"));
  EXPECT_THROW(write_trace(file, run, {.ranks = {3}}), std::invalid_argument);
  EXPECT_THROW(write_trace(file + "/inside", run), Error);
}

TEST(CApi, GivesPrometheusTextAndSaysWhyItCannot) {
  const ScratchFolder folder;
  const std::string file = folder.path() + "/job.prom";
  stepwatch_recorder* recorder = stepwatch_recorder_create();
  stepwatch_bump(recorder, "hit", 2);
  stepwatch_reset(recorder);
  const std::array<const char*, 3> labels{"rank", "3", nullptr};
  const std::unique_ptr<char, void (*)(char*)> text(
      stepwatch_to_prometheus(recorder, labels.data()), stepwatch_free);
  EXPECT_THAT(text.get(), HasSubstr("stepwatch_events_total{rank=\"3\",name=\"hit\"} 2\n"));
  EXPECT_TRUE(stepwatch_write_prometheus(recorder, file.c_str(), labels.data()));
  EXPECT_EQ(exported_text(file), text.get());

  EXPECT_EQ(stepwatch_to_prometheus(recorder, &labels[1]), nullptr);
  EXPECT_STREQ(stepwatch_last_error(), "a label's value is NULL");
  EXPECT_FALSE(stepwatch_write_prometheus(recorder, "/dev/null/job.prom", nullptr));
  EXPECT_STREQ(stepwatch_last_error(), "cannot write /dev/null/job.prom: Not a directory");
  stepwatch_recorder_destroy(recorder);
}

}  // namespace
}  // namespace stepwatch::test
