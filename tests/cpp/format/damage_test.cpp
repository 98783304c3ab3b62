// The quick, seeded form of tests/fuzz, on files that together have every type of chunk.
#include <random>

#include "../../fuzz/read_anything.hpp"
#include "runtime/embedding.hpp"
#include "runtime/session.hpp"
#include "support.hpp"

namespace stepwatch::test {
namespace {

std::string two_ranks() {
  return read_bytes(FIXTURES "/format-1-ranks/0.stepwatch") +
         read_bytes(FIXTURES "/format-1-ranks/1.stepwatch");
}

// A loop that waits for a worker and then slows down, with made-up stacks and settings.
std::string with_stacks_and_facts() {
  using namespace detail;
  const ScratchFolder folder;
  ManualClock clock;
  Recorder recorder({.clock = clock});
  recorder.start(folder.path(), {.flush_interval = Seconds(3600)});
  RecorderAccess::session(recorder).collector().shared()->facts.change([](ProgramFacts& facts) {
    const CodeLine line{.function = "set_up", .file = "train.py", .line = 3, .is_own = true};
    facts.anomaly = AnomalyDetection{.passes = 80, .set_at = line};
    facts.add_loader({.made_at = line, .workers = 1}, std::nullopt);
    facts.add_graph_size({.step = 4, .nodes = 90, .old_nodes = 60, .backward_s = 0.1});
    facts.add_generation(100, 50, 2, line, line);
  });
  for (std::uint64_t step = 0; step < 80; ++step) {
    const Seconds wait(step < 45 ? 0.01 : 0.03);
    StackSamples one;
    const auto called = [&](StackId caller, const CodeLine& line) {
      return one.table.add_stack(caller, one.table.add_line(line));
    };
    const StackId loop = called(called(kEmptyStack, {"train", "train.py", 9, true}),
                                {"_get_data", "/torch/dataloader.py", 1, false});
    const StackId worker = called(kEmptyStack, {"decode", "data.py", 4, true});
    one.samples.push_back(
        {.weight_ns = to_ns(wait),
         .step = step,
         .threads = {{.thread = 1, .stack = loop, .role = ThreadRole::stepping},
                     {.thread = 2, .stack = worker, .role = ThreadRole::worker}}});
    {
      const auto section = recorder.section("data");
      clock.advance(wait);
      add_made_up_sample(recorder, std::move(one));
    }
    recorder.step();
  }
  recorder.stop();
  return read_bytes(std::filesystem::directory_iterator(folder.path())->path());
}

TEST(Damage, NonsenseInStacksOrFactsIsNamedAndTheRestReported) {
  const ScratchFolder folder;
  const std::string whole = with_stacks_and_facts();
  ASSERT_THAT(read_anything(whole, folder.path()), HasSubstr("(data.py:4)"));
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): repeatable
  int malformed = 0;
  for (int trial = 0; trial < 600; ++trial) {
    std::string bytes = whole;
    const std::size_t start = whole.rfind(trial % 4 == 0 ? "FACT" : "STAK");
    ASSERT_NE(start, std::string::npos);
    const std::size_t length =
        detail::ByteReader(std::string_view(whole).substr(start + 4)).fixed(4);
    bytes[start + 16 + (random() % length)] =
        static_cast<char>(random() % 2 == 0 ? random() % 4 : random());
    malformed += read_anything(bytes, folder.path()).find("malformed") != std::string::npos ? 1 : 0;
  }
  EXPECT_GT(malformed, 50);
}

TEST(Damage, NonsenseUnderAValidChecksumIsNamedAndTheRestReported) {
  const ScratchFolder folder;
  const std::string whole = two_ranks();
  ASSERT_THAT(read_anything(whole, folder.path()), HasSubstr("one every 50 steps"));
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): repeatable
  int malformed = 0;
  for (int trial = 0; trial < 300; ++trial) {
    std::string bytes = whole;
    for (int change = 0; change < 8; ++change)
      bytes[random() % bytes.size()] = static_cast<char>(random());
    malformed += read_anything(bytes, folder.path()).find("malformed") != std::string::npos ? 1 : 0;
  }
  EXPECT_GT(malformed, 50);
}

// Were one believed, the reader would run out of memory or time.
TEST(Damage, AHugeNumberAnywhereIsNotBelieved) {
  const ScratchFolder folder;
  const std::string whole = read_bytes(FIXTURES "/format-1.stepwatch");
  for (const std::uint64_t huge : {std::uint64_t{1} << 31U, ~std::uint64_t{0}}) {
    detail::ByteWriter number;
    number.number(huge);
    for (std::size_t at = detail::file_header().size(); at < whole.size(); ++at) {
      std::string bytes = whole;
      bytes.replace(at, number.bytes().size(), number.bytes());
      ASSERT_LT(read_anything(bytes, folder.path()).size(), 1U << 16U) << at;
    }
  }
}

}  // namespace
}  // namespace stepwatch::test
