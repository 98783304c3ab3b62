// Captures the process-wide recorder into a temporary folder, as a job would.
#pragma once

#include <unistd.h>

#include <filesystem>
#include <stepwatch/recorder.hpp>
#include <string>
#include <system_error>

namespace bench {

class ScratchCapture {
 public:
  ScratchCapture() { stepwatch::start(folder_); }
  ScratchCapture(const ScratchCapture&) = delete;
  ScratchCapture& operator=(const ScratchCapture&) = delete;
  ScratchCapture(ScratchCapture&&) = delete;
  ScratchCapture& operator=(ScratchCapture&&) = delete;
  ~ScratchCapture() {
    stepwatch::stop();
    std::error_code ignored;
    std::filesystem::remove_all(folder_, ignored);
  }

  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }

 private:
  std::filesystem::path folder_ =
      std::filesystem::temp_directory_path() / ("stepwatch-bench-" + std::to_string(getpid()));
};

}  // namespace bench
