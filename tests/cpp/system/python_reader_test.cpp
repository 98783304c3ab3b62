// The reader on memory that is damaged or gone. tests/python/system runs it on real interpreters.
#include "system/stacks/python_reader.hpp"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <random>

#include "base/text.hpp"
#include "system/stacks/own_memory.hpp"

namespace stepwatch::detail {
namespace {

// A test double, laid out like CPython 3.13: this thread, with `inner` called by `outer`.
class InterpreterDouble {
 public:
  InterpreterDouble() {
    python.minor_version = 13;
    python.state = python.newest_thread = add({0});
    python.code_type = 1;
    python.text_type = 2;
    python.bytes_type = 3;
    python.gil = {.address = add({0, 0, 0}), .size = 24, .holder = 0, .locked = 8, .switches = 16};
    python.thread = {0, 8, 16, 24, 32, 40, std::nullopt};
    python.frame = {.caller = 0, .code = 8, .instruction = 16, .owner = 24};
    python.code = {16, 24, 32, 40, 48, 48, 56, std::nullopt, std::nullopt};
    python.object = {0, 8, 16, 16, 8, 16, 24, 24};
    python.opcodes[1].name = "LOAD_NAME";
    python.opcodes[2].name = "PUSH_NULL";
    python.opcodes[3].name = "CALL";
    for (const int number : {1, 2, 3}) python.opcodes[number].plain = number;
    python.stack_effect = [](int opcode, int argument, int) {
      return opcode == 3 ? -1 - argument : 1;
    };
    const Address innermost = add_frame(add_frame(0, "outer", 10), "inner", 20);
    words[0] = add({0, 0, python.state, 1, pthread_self(), innermost});
  }

  PythonInterpreter python;
  std::array<Address, 128> words{};
  std::size_t used = 0;

 private:
  Address add(std::initializer_list<Address> object) {
    std::ranges::copy(object, &words[used]);
    return reinterpret_cast<Address>(&words[std::exchange(used, used + object.size())]);
  }

  Address add_text(std::string text) {
    constexpr Address kCompactAscii = 0b110'0100;
    const std::size_t length = text.size();
    text.resize(sizeof(Address));
    return add({python.text_type, length, kCompactAscii, value_at<Address>(text, 0)});
  }

  Address add_frame(Address caller, const std::string& function, Address first_line) {
    const Address three_units_a_line_down = add({python.bytes_type, 1, 0x80U | (11U << 3U) | 2U});
    const Address names = add({0, 1, add_text("sleep")});
    const Address code = add({python.code_type, 3, add_text(function), add_text("job.py"),
                              first_line, three_units_a_line_down, names, 0x0003'0002'0001});
    return add({caller, code, code + python.code.bytecode + 4, 0});
  }
};

class PythonReading : public testing::Test {
 protected:
  void SetUp() override {
    if (const std::string why = why_memory_is_unreadable(); !why.empty()) GTEST_SKIP() << why;
  }

  std::vector<CodeLine> read(PythonReader& reader) {
    std::vector<CodeLine> lines;
    for (const PythonThread& thread : reader.read(table_)) {
      for (const CodeLine* line : table_.lines_of(thread.stack)) lines.push_back(*line);
    }
    return lines;
  }

 private:
  StackTable table_;
};

TEST_F(PythonReading, SurvivesAnyDamage) {
  InterpreterDouble interpreter;
  const auto whole = interpreter.words;
  const std::vector<CodeLine> expected{
      {"outer", "job.py", 11, true}, {"inner", "job.py", 21, true}, {"sleep", "", 0, false}};
  std::mt19937_64 random(1);  // NOLINT(*-random-generator-seed): the same damage each time
  int changed = 0;
  for (int round = 0; round < 900; ++round) {
    PythonReader reader(interpreter.python);
    if (round % 2 == 0) {
      ASSERT_EQ(read(reader), expected);
    }
    for (int word = 0; word <= round % 3; ++word) {
      const auto place = reinterpret_cast<Address>(&interpreter.words[random() % 64]);
      const std::array<Address, 5> garbage{random(), random() % 64, ~Address{0} - (random() % 64),
                                           place, whole[random() % interpreter.used]};
      interpreter.words[random() % interpreter.used] = garbage[random() % garbage.size()];
    }
    const std::vector<CodeLine> lines = read(reader);
    changed += lines == expected ? 0 : 1;
    ASSERT_LE(lines.size(), kMostFrames);
    for (const CodeLine& line : lines) ASSERT_EQ(repair_utf8(line.function), line.function);
    ASSERT_EQ(reader.off_reason(), "");
    interpreter.words = whole;
  }
  EXPECT_GT(changed, 300);
}

TEST_F(PythonReading, MemoryThatIsGoneIsAnError) {
  const auto page = static_cast<std::size_t>(getpagesize());
  void* pages = mmap(nullptr, 2 * page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const auto there = reinterpret_cast<Address>(pages);
  ASSERT_EQ(mprotect(static_cast<char*>(pages) + page, page, PROT_NONE), 0);
  OwnMemory memory;
  std::array<char, 32> into{};
  EXPECT_EQ(memory.copy({{{there, 8}, {there + page - 4, 8}, {there, 8}}}, into.data()), 1);
  EXPECT_EQ(memory.read<int>(0), std::nullopt);

  MemorySnapshot snapshot(memory, 512);
  snapshot.take({{there + page, there}});
  EXPECT_EQ(snapshot.read<int>(there + page), std::nullopt);
  EXPECT_EQ(snapshot.read<int>(there), 0);
  EXPECT_EQ(memory.refusal(), "");
  munmap(pages, 2 * page);
}

}  // namespace
}  // namespace stepwatch::detail
