#include <map>
#include <sstream>

#include "format/chunks/table.hpp"
#include "format/compaction.hpp"
#include "support.hpp"

namespace stepwatch::test {
namespace {

using TaggedPayloads = std::vector<std::pair<std::string, std::string>>;

TaggedPayloads chunks_of(const std::string& path) {
  TaggedPayloads chunks;
  const auto keep = [&](const detail::Chunk& chunk) {
    chunks.emplace_back(chunk.tag, chunk.payload);
  };
  EXPECT_EQ(detail::read_run_file(path, {.chunk = keep}).damage, std::nullopt);
  return chunks;
}

void write_chunks(const std::string& path, const TaggedPayloads& chunks) {
  std::string bytes = detail::file_header();
  for (const auto& [tag, payload] : chunks) detail::append_chunk(bytes, tag, payload);
  write_bytes(path, bytes);
}

class Chunks : public OnManualClock {
 public:
  static constexpr std::uint64_t kLimit = 64 << 10U;

  std::string start() {
    start_capture({.max_file_bytes = kLimit});
    recorder.flush();
    return read_run(folder.path()).processes.at(0).file;
  }

  void flush_steps(int steps) {
    for (int step = 0; step < steps; ++step) {
      spend("forward", 3ms);
      recorder.step();
    }
    EXPECT_TRUE(recorder.flush());
  }
};

TEST_F(Chunks, TheManualListsEachKindWithItsRetention) {
  const std::array<std::string, std::variant_size_v<detail::Retention>> rules{"summed", "thinned",
                                                                              "newest", "latest"};
  std::map<std::string, std::string> table;
  for (const detail::ChunkKind* kind : detail::kChunkKinds) {
    for (const std::string_view tag : {kind->tag, kind->copy_tag.value_or(kind->tag)}) {
      EXPECT_EQ(detail::kind_of_chunk(tag), kind) << tag << " is taken";
      table[std::string(tag)] = rules.at(kind->retention.index());
    }
  }
  std::map<std::string, std::string> manual;
  std::istringstream page(read_bytes(FIXTURES "/../../docs/reference/format.md"));
  for (std::string line; std::getline(page, line);) {
    std::string bar;
    std::string tag;
    std::string rule;
    std::istringstream(line) >> bar >> tag >> bar >> rule;
    if (line.starts_with("| `") && tag.size() == 6) manual[tag.substr(1, 4)] = rule;
  }
  EXPECT_EQ(manual, table);
}

TEST_F(Chunks, OfUnknownKindsDoNotTakeAFileOverItsLimit) {
  const std::string file = start();
  for (int flush = 0; flush < 60; ++flush) {
    flush_steps(200);
    ASSERT_LE(std::filesystem::file_size(file), kLimit) << flush;
    // In place, since the writer removes what is added to its file.
    TaggedPayloads chunks = chunks_of(file);
    for (auto& [tag, payload] : chunks) tag = tag == "STEP" ? "NEXT" : tag;
    write_chunks(file, chunks);
  }
  recorder.stop();
  EXPECT_EQ(read_run(file).snapshot.at({"forward"}).count(), 12'000);
}

TEST_F(Chunks, CompactionKeepsTheNewestOfAnUnknownKindAndTheLatestWithItsNewFields) {
  const std::string file = start();
  flush_steps(10);
  recorder.stop();
  TaggedPayloads chunks = chunks_of(file);
  const std::string status = chunks.back().second + "a new field";
  chunks.back().second = status;
  // 1 KiB each, with the header.
  const auto numbered = [](int number) { return std::string(1004, static_cast<char>(number)); };
  for (int number = 0; number < 100; ++number) chunks.emplace_back("NEXT", numbered(number));
  write_chunks(file, chunks);

  detail::compact(file, kLimit, chunks.front().second);
  TaggedPayloads kept = chunks_of(file);
  EXPECT_THAT(kept.back(), Pair("OPEN", status));
  std::erase_if(kept, [](const auto& chunk) { return chunk.first != "NEXT"; });
  EXPECT_EQ(kept, TaggedPayloads(chunks.end() - 16, chunks.end()));
  EXPECT_EQ(read_steps(read_run(file).processes.at(0)).size(), 10);
}

TEST_F(Chunks, AReadingKeepsItsUnitsAndWhatItLacks) {
  using detail::Sensor;
  detail::Delta delta;
  delta.observed.readings.emplace_back().set(Sensor::throttled, 1.5);
  delta.observed.readings.back().set(Sensor::gpu_power, 250.125);
  const std::string file = folder.path() + "/readings";
  write_bytes(file, detail::FlushEncoder().encode({.identity = {},
                                                   .delta = delta,
                                                   .paths = {},
                                                   .basis = {},
                                                   .declared = {},
                                                   .status = {},
                                                   .incidents = {}}));
  detail::SensorReading saved;
  detail::read_run_file(file, {.reading = [&](const auto& reading) { saved = reading; }});
  EXPECT_DOUBLE_EQ(saved.get(Sensor::throttled).value_or(0), 1.5);
  EXPECT_DOUBLE_EQ(saved.get(Sensor::gpu_power).value_or(0), 250.125);
  EXPECT_EQ(saved.get(Sensor::gpu_clock), std::nullopt);
}

}  // namespace
}  // namespace stepwatch::test
