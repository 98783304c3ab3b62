#include <sys/resource.h>

#include <functional>

#include "format/encoding/framing.hpp"
#include "support.hpp"

namespace stepwatch::test {
namespace {

class Capture : public OnManualClock {
 public:
  void train(int steps) {
    for (int step = 0; step < steps; ++step) {
      spend("data", 1ms);
      spend("forward", 3ms, step % 2);
      recorder.work({.tokens = 128});
      recorder.step();
    }
  }

  // Three flushes of ten steps.
  std::string saved_bytes() {
    start_capture();
    for (int flush = 0; flush < 3; ++flush) {
      train(10);
      recorder.flush();
    }
    recorder.stop();
    return read_bytes(read().processes.at(0).file);
  }

  [[nodiscard]] stepwatch::Run read() const { return read_run(folder.path()); }

  void on_a_full_disk(const std::function<void()>& act) const {
    rlimit roomy{};
    getrlimit(RLIMIT_FSIZE, &roomy);
    const rlimit full{.rlim_cur = std::filesystem::file_size(read().processes.at(0).file) + 30,
                      .rlim_max = roomy.rlim_max};
    setrlimit(RLIMIT_FSIZE, &full);
    act();
    setrlimit(RLIMIT_FSIZE, &roomy);
  }

  // Nothing when it is refused.
  std::optional<stepwatch::Run> read_as_file(const std::string& bytes) {
    const std::string path = folder.path() + "/altered";
    write_bytes(path, bytes);
    try {
      return read_run(path);
    } catch (const Error&) {
      return std::nullopt;
    }
  }
};

// Whatever is shown must be true of the steps that it covers.
void expect_whole_steps(const stepwatch::Run& run) {
  const StepStats& steps = run.snapshot.steps;
  EXPECT_LE(steps.count(), 30);
  EXPECT_EQ(ms(steps.total()), 4 * static_cast<double>(steps.count()));
  EXPECT_EQ(steps.work.tokens.value_or(0), 128 * static_cast<double>(steps.count()));
}

TEST(Checksum, IsTheStandardCrc32) { EXPECT_EQ(detail::crc32("123456789"), 0xCBF43926); }

TEST_F(Capture, ReadsBackWhatTheSnapshotHeldWhateverWasReset) {
  spend("before_the_start", 1ms);
  const std::string id = start_capture();
  Recorder twin({.clock = clock});
  for (int step = 1; step <= 50; ++step) {
    const std::array sections{recorder.section("a/b"), twin.section("a/b")};
    clock.advance(step * 1ms);
    for (Recorder* each : {&recorder, &twin}) {
      each->add("inner", step * 1us, step % 3);
      each->bump("n", 0.5);
      each->gauge("g", step);
      each->work({.tokens = step, .flops = 1e30});
      each->step();
    }
    if (step % 7 == 0) recorder.reset();
    if (step % 9 == 0) recorder.flush();
  }
  recorder.stop();

  const stepwatch::Run run = read();
  EXPECT_EQ(run.id, id);
  EXPECT_TRUE(run.complete());
  EXPECT_EQ(format_table(run.snapshot), format_table(twin.snapshot()));
  const Process& process = run.processes.at(0);
  EXPECT_EQ(process.pid, getpid());
  EXPECT_THAT(process.command.at(0), HasSubstr("stepwatch_tests"));
  const StepSeries steps = read_steps(process);
  ASSERT_EQ(steps.size(), 50);
  EXPECT_EQ(ms(steps.at(49).duration), 50);
  EXPECT_EQ(steps.at(49).work, (Work{.tokens = 50, .flops = 1e30}));
}

TEST_F(Capture, OfARunningJobShowsItsOpenSections) {
  start_capture();
  train(2);
  const Section outer = recorder.section("backward");
  clock.advance(2s);
  const Section inner = recorder.section("all_reduce");
  clock.advance(40s);
  ASSERT_TRUE(recorder.flush());

  const stepwatch::Run run = read();
  EXPECT_EQ(run.snapshot.steps.count(), 2);
  EXPECT_THAT(kinds(findings(run)), ElementsAre("incomplete", "stall"));
  ASSERT_EQ(run.processes.at(0).open_sections.size(), 2);
  EXPECT_EQ(ms(run.processes.at(0).open_sections.at(0).age), 42'000);
  EXPECT_THAT(format_report(run), testing::ContainsRegex("\nbackward > all_reduce +40.0 s"));
}

TEST_F(Capture, KeepsTwoRunsInOneFolderApart) {
  const std::string first = start_capture();
  train(2);
  start_capture();
  train(3);
  recorder.stop();
  EXPECT_EQ(read().snapshot.steps.count(), 3);
  EXPECT_THAT(read().other_runs, ElementsAre(first));
  EXPECT_EQ(read_run(folder.path(), first).snapshot.steps.count(), 2);
  EXPECT_THAT(error_of([&] { return read_run(folder.path(), "absent"); }), HasSubstr(first));
}

TEST_F(Capture, StaysUnderItsSizeLimitWithExactTotalsAndItsSpike) {
  constexpr std::uint64_t kLimit = 64 << 10U;
  start_capture({.max_file_bytes = kLimit});
  const std::string file = read().processes.at(0).file;
  for (int flush = 0; flush < 200; ++flush) {
    if (flush == 3) spend("checkpoint", 9s);
    train(200);
    ASSERT_TRUE(recorder.flush());
    ASSERT_LE(std::filesystem::file_size(file), kLimit);
  }
  recorder.stop();

  const stepwatch::Run run = read();
  EXPECT_TRUE(run.complete());
  EXPECT_EQ(format_table(run.snapshot), format_table(recorder.snapshot()));
  const StepSeries rows = read_steps(run.processes.at(0));
  Step sum{.count = 0, .work = {}, .split = {}};
  for (const Step& row : rows) {
    EXPECT_EQ(row.index, std::exchange(sum.count, sum.count + row.count));
    if (row.slowest > 9s) sum.slowest_index = row.slowest_index;
  }
  EXPECT_EQ(sum.count, 40'000);
  EXPECT_EQ(sum.slowest_index, 600);
  EXPECT_GT(rows.at(0).count, 1);
  EXPECT_EQ(rows.at(rows.size() - 200).count, 1);
}

TEST_F(Capture, LosesNothingToADiskThatIsFullForAWhile) {
  start_capture();
  train(5);
  on_a_full_disk([&] { EXPECT_FALSE(recorder.flush()); });
  train(5);
  recorder.stop();

  const stepwatch::Run run = read();
  EXPECT_EQ(run.snapshot.steps.count(), 10);
  EXPECT_EQ(read_steps(run.processes.at(0)).size(), 10);
  EXPECT_THAT(kinds(findings(run)), ElementsAre("failed_write"));
}

TEST_F(Capture, CountsTheTracesThatALongOutageCrowdsOut) {
  start_capture();
  on_a_full_disk([&] {
    for (int trace = 0; trace < 20; ++trace) {
      spend("forward", 20s);
      recorder.step();
      EXPECT_TRUE(recorder.save_trace(std::to_string(trace)));
      EXPECT_FALSE(recorder.flush());
    }
  });
  EXPECT_TRUE(recorder.flush());

  const stepwatch::Run run = read();
  EXPECT_EQ(run.snapshot.steps.count(), 20);
  EXPECT_EQ(run.snapshot.dropped.unsaved_observations, 4);
  EXPECT_EQ(read_traces(run.processes.at(0)).at(0).reason, "4");
  EXPECT_THAT(kinds(findings(run)), testing::Contains("unsaved_observation"));
}

TEST_F(Capture, RefusesAFolderItCannotWriteAndKeepsTheOneItHas) {
  start_capture();
  EXPECT_THAT(error_of([&] { recorder.start("/dev/null/runs"); }),
              HasSubstr("/dev/null/runs: Not a directory"));
  EXPECT_THAT(error_of([&] { recorder.start(""); }), HasSubstr("empty"));
  EXPECT_THAT(error_of([&] { recorder.start("x", {.flush_interval = 0s}); }),
              HasSubstr("flush interval"));
  train(1);
  recorder.stop();
  EXPECT_EQ(read().snapshot.steps.count(), 1);
}

TEST_F(Capture, CutAtAnyByteKeepsItsWholeChunks) {
  const std::string bytes = saved_bytes();
  std::uint64_t steps = 0;
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    const auto run = read_as_file(bytes.substr(0, size));
    if (!run) continue;
    EXPECT_FALSE(run->complete()) << size;
    EXPECT_GE(run->snapshot.steps.count(), std::exchange(steps, run->snapshot.steps.count()));
    expect_whole_steps(*run);
  }
  EXPECT_EQ(steps, 30);
}

TEST_F(Capture, WithAnyByteFlippedNamesTheDamageAndLosesAtMostAFlush) {
  const std::string bytes = saved_bytes();
  for (std::size_t at = detail::file_header().size(); at < bytes.size(); ++at) {
    std::string damaged = bytes;
    damaged[at] = static_cast<char>(~static_cast<unsigned char>(damaged[at]));
    const stepwatch::Run run = read_as_file(damaged).value_or(stepwatch::Run{});
    ASSERT_EQ(kinds(findings(run)).at(0), "damaged_file") << at;
    EXPECT_GE(run.snapshot.at({"forward"}).count(), 20) << at;
    expect_whole_steps(run);
  }
}

TEST_F(Capture, SkipsChunksOfAnUnknownType) {
  std::string bytes = saved_bytes();
  detail::append_chunk(bytes, "NEXT", "from a later release");
  const stepwatch::Run run = read_as_file(bytes).value_or(stepwatch::Run{});
  EXPECT_TRUE(run.complete());
  EXPECT_EQ(run.snapshot.steps.count(), 30);
}

TEST_F(Capture, SaysWhyThereIsNothingToRead) {
  const auto error_for = [&](const std::string& path) {
    return error_of([&] { return read_run(path); });
  };
  EXPECT_THAT(error_for(folder.path()), HasSubstr("holds no run"));
  EXPECT_THAT(error_for(folder.path() + "/absent"), HasSubstr("No such file"));
  std::string bytes = saved_bytes();
  bytes[8] = 2;
  write_bytes(folder.path() + "/newer", bytes);
  EXPECT_THAT(error_for(folder.path() + "/newer"), HasSubstr("format version 2"));
  write_bytes(folder.path() + "/notes", "These are not the bytes of a run file.");
  EXPECT_THAT(error_for(folder.path() + "/notes"), HasSubstr("does not start as a run file"));
}

}  // namespace
}  // namespace stepwatch::test
