// Faults of long runs. `make stress` sets STRESS, for their full size.
#include <sys/mman.h>

#include <atomic>
#include <csignal>
#include <iostream>
#include <random>

#include "internals.hpp"
#include "support.hpp"

namespace stepwatch::test {
namespace {

// NOLINTNEXTLINE(concurrency-mt-unsafe): read before any thread starts
bool is_full_size() { return std::getenv("STRESS") != nullptr; }

std::uint64_t sized(std::uint64_t quick, std::uint64_t full) {
  return is_full_size() ? full : quick;
}

// From when the work is well under way to its end. A quick run is too short to tell.
class MemoryGrowth {
 public:
  void begin() { before_ = before_.value_or(resident_mib()); }
  [[nodiscard]] double expect_flat() const {
    const double grown = resident_mib() - before_.value_or(0);
    EXPECT_TRUE(!is_full_size() || grown < 16) << grown << " MiB";
    return grown;
  }

 private:
  static double resident_mib() {
    double pages = 0;
    std::ifstream("/proc/self/statm") >> pages >> pages;
    return pages * static_cast<double>(sysconf(_SC_PAGESIZE)) / (1U << 20U);
  }

  std::optional<double> before_;
};

struct WindowSums {
  void add(const Snapshot& window) {
    if (const SectionStats* fixed = window.find({"outer", "fixed"})) {
      // A sample split between windows would break these.
      EXPECT_NEAR(ms(fixed->total()), 3 * static_cast<double>(fixed->count()), 1e-3);
      EXPECT_EQ(ms(fixed->percentile(50)), 3);
      samples += fixed->count();
    }
    if (const SectionStats* outer = window.find({"outer"})) sections += outer->count();
    if (window.counters.contains("n")) bumps += window.counters.at("n").whole;
    steps += window.steps.count();
    ++windows;
  }

  std::uint64_t samples = 0;
  std::uint64_t sections = 0;
  std::uint64_t bumps = 0;
  std::uint64_t steps = 0;
  std::uint64_t windows = 0;
};

TEST(Stress, SectionsLandInExactlyOneWindowAndAllReachTheCapture) {
  constexpr std::uint64_t kThreads = 8;
  const std::uint64_t calls = sized(50'000, 125'000'000);
  const std::uint64_t calls_a_step = sized(100, 1000);
  wait_for_calibration();
  const ScratchFolder folder;
  Recorder recorder;
  recorder.start(folder.path(), {.flush_interval = 2ms, .max_file_bytes = 4U << 20U});
  std::atomic<std::uint64_t> finished{0};
  std::vector<std::jthread> threads;
  while (threads.size() < kThreads) {
    threads.emplace_back([&] {
      for (std::uint64_t call = 0; call < calls; ++call) {
        const Section outer = recorder.section("outer");
        recorder.add("fixed", 3ms);
        recorder.bump("n");
        if (call % calls_a_step == 0) recorder.step();
      }
      ++finished;
    });
  }
  WindowSums live;
  MemoryGrowth memory;
  while (finished < kThreads) {
    live.add(recorder.snapshot_and_reset());
    if (live.sections > 2 * calls) memory.begin();
  }
  threads.clear();
  live.add(recorder.snapshot_and_reset());
  recorder.stop();
  const double grown = memory.expect_flat();
  WindowSums saved;
  saved.add(read_run(folder.path()).snapshot);

  for (const WindowSums& sums : {live, saved}) {
    EXPECT_THAT((std::array{sums.samples, sums.sections, sums.bumps, sums.steps * calls_a_step}),
                ::testing::Each(kThreads * calls));
  }
  std::cout << kThreads * calls << " sections: " << live.sections << " in " << live.windows
            << " windows, " << saved.sections << " in the file; memory grew " << grown << " MiB\n";
}

TEST(Stress, ThreadsThatComeAndGoAreFoldedInAndFreed) {
  const std::uint64_t count = sized(500, 100'000);
  const ScratchFolder folder;
  Recorder recorder;
  recorder.start(folder.path(), {.flush_interval = 5ms});
  MemoryGrowth memory;
  for (std::uint64_t made = 0; made < count; made += 4) {
    std::array<std::jthread, 4> threads;
    for (std::jthread& thread : threads)
      thread = std::jthread([&] { recorder.section("request").end(); });
    if (made > count / 10) memory.begin();
  }
  recorder.stop();
  const double grown = memory.expect_flat();
  const std::uint64_t saved = read_run(folder.path()).snapshot.at({"request"}).count();
  EXPECT_EQ(saved, count);
  EXPECT_EQ(recorder.snapshot().at({"request"}).other_threads.count(), count);

  // Only a tree that is still held has events.
  std::thread([&] { recorder.section("request").end(); }).join();
  EXPECT_TRUE(recent_calls(recorder).empty());
  std::cout << count << " threads: " << saved << " in the file; memory grew " << grown << " MiB\n";
}

// Each takes other locks of the library's, which a child may then inherit.
std::vector<std::jthread> keep_busy() {
  std::vector<std::jthread> threads;
  const auto repeat = [&](auto action) {
    threads.emplace_back([action](const std::stop_token& stop) {
      for (int round = 0; !stop.stop_requested(); ++round) action(round);
    });
  };
  repeat([](int round) {
    STEPWATCH_SECTION("busy", round % 64);
    gauge("round", round);
    step();
  });
  repeat([](int /*round*/) { std::thread([] { bump("visits"); }).join(); });
  repeat([](int round) {
    configure({.flops_per_step = round + 1});
    static_cast<void>(report_and_reset() + std::to_string(diagnose().size()));
  });
  return threads;
}

TEST(Stress, ForksWhileOtherThreadsRecord) {
#if defined(__SANITIZE_ADDRESS__) || defined(STEPWATCH_DETAIL_TSAN)
  GTEST_SKIP() << "a child inherits the locks of the sanitizer's own allocator";
#endif
  const std::uint64_t count = sized(40, 1000);
  const ScratchFolder folder;
  start(folder.path(), {.flush_interval = 2ms, .max_file_bytes = 1U << 20U});
  {
    const std::vector<std::jthread> threads = keep_busy();
    for (std::uint64_t child = 0; child < count && !HasFailure(); ++child) {
      in_forked_child([] {
        alarm(60);
        Section("child").end();
        step();
        stop();
        return report_and_reset().find("busy") == std::string::npos;
      });
    }
  }
  stop();
  const stepwatch::Run run = read_run(folder.path());
  EXPECT_TRUE(run.complete());
  EXPECT_EQ(run.processes.size(), count + 1);
  EXPECT_EQ(run.snapshot.at({"child"}).count(), count);
  std::cout << count << " forks: " << run.snapshot.at({"child"}).count() << " children saved\n";
}

constexpr std::uint64_t kStepsToAFlush = 200;

// The file is so small that many kills come while it is being shortened.
[[noreturn]] void flush_until_killed(const std::string& folder,
                                     std::atomic<std::uint64_t>& flushed) {
  ManualClock clock;
  Recorder recorder({.clock = clock});
  recorder.start(folder, {.flush_interval = 24h, .max_file_bytes = 1U << 16U});
  for (std::uint64_t steps = 1;; ++steps) {
    Section section = recorder.section("forward");
    clock.advance(4ms);
    section.end();
    recorder.work({.tokens = 128});
    recorder.step();
    if (steps % kStepsToAFlush == 0 && recorder.flush()) flushed = steps;
  }
}

TEST(Stress, AKillAtAnyMomentCostsAtMostAFlush) {
  const std::uint64_t count = sized(10, 200);
  void* page = mmap(nullptr, 8, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  auto& flushed = *new (page) std::atomic<std::uint64_t>;
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): repeatable
  std::uint64_t while_shortening = 0;
  for (std::uint64_t trial = 0; trial < count; ++trial) {
    const ScratchFolder folder;
    flushed = 0;
    const pid_t child = fork();
    if (child == 0) flush_until_killed(folder.path(), flushed);
    while (flushed == 0) std::this_thread::sleep_for(1ms);
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 100'000));
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);

    const stepwatch::Run run = read_run(folder.path());
    const StepStats& steps = run.snapshot.steps;
    EXPECT_FALSE(run.complete());
    EXPECT_THAT(steps.count(), AnyOf(flushed.load(), flushed + kStepsToAFlush));
    EXPECT_EQ(ms(steps.total()), 4 * static_cast<double>(steps.count()));
    EXPECT_EQ(steps.work.tokens, 128 * static_cast<double>(steps.count()));
    while_shortening += std::filesystem::exists(run.processes.at(0).file + ".tmp") ? 1 : 0;
  }
  munmap(page, 8);
  std::cout << count << " kills, " << while_shortening << " while the file was being replaced\n";
}

}  // namespace
}  // namespace stepwatch::test
