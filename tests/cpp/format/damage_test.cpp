// The quick, seeded form of tests/fuzz, on files that have every type of chunk.
#include <random>

#include "../../fuzz/read_anything.hpp"
#include "support.hpp"

namespace stepwatch::test {
namespace {

std::string two_ranks() {
  return read_bytes(FIXTURES "/format-1-ranks/0.stepwatch") +
         read_bytes(FIXTURES "/format-1-ranks/1.stepwatch");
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
