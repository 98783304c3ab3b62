// What the tests share: a recorder on a manual clock, and a scratch folder.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <stepwatch/stepwatch.hpp>
#include <string>
#include <system_error>
#include <thread>
#include <vector>

namespace stepwatch::test {

using namespace std::chrono_literals;
using ::testing::AnyOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::Pair;

// Milliseconds, rounded to the nanosecond, so that they can be compared exactly. -1 when absent.
inline double ms(std::optional<Seconds> time) {
  return time ? static_cast<double>(std::chrono::round<std::chrono::nanoseconds>(*time).count()) /
                    1e6
              : -1;
}

// Until then, sections on the real clock stay off the inline path.
inline void wait_for_calibration() { std::this_thread::sleep_for(160ms); }

inline std::vector<std::string> kinds(const std::vector<Finding>& found) {
  std::vector<std::string> names;
  names.reserve(found.size());
  for (const Finding& finding : found) names.push_back(finding.kind);
  return names;
}

template <class Action>
std::string error_of(Action action) {
  try {
    action();
  } catch (const std::exception& error) {
    return error.what();
  }
  return "no error";
}

inline std::string read_bytes(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

inline void write_bytes(const std::string& path, const std::string& bytes) {
  std::ofstream(path, std::ios::binary) << bytes;
}

template <class Child>
void in_forked_child(Child child) {
  const pid_t pid = fork();
  if (pid == 0) _exit(child() ? 0 : 1);
  int status = -1;
  waitpid(pid, &status, 0);
  EXPECT_EQ(status, 0);
}

// Collects what a timer reports, as pairs of metadata and milliseconds.
struct Reports : std::vector<std::pair<std::string, double>> {
  auto reporter() {
    return [this](Seconds time, const std::string& metadata) { emplace_back(metadata, ms(time)); };
  }
};

class ScratchFolder {
 public:
  ScratchFolder() : path_(std::filesystem::temp_directory_path() / "stepwatch-test-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr) throw std::system_error(errno, std::generic_category());
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ScratchFolder(ScratchFolder&&) = delete;
  ScratchFolder& operator=(ScratchFolder&&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  std::string path_;
};

class OnManualClock : public ::testing::Test {
 public:
  void spend(const Name& name, Seconds time, int layer = kNoLayer) {
    const Section section = recorder.section(name, layer);
    clock.advance(time);
  }

  // Flushes come only when asked for.
  std::string start_capture(CaptureOptions options = {}) {
    options.flush_interval = 24h;
    return recorder.start(folder.path(), options);
  }

  ScratchFolder folder;
  ManualClock clock;
  Recorder recorder{{.clock = clock}};
};

}  // namespace stepwatch::test
