// Follows a job through its folder: whether it lives, and what it did lately.
#pragma once

#include <stepwatch/detail/api.h>

#include <cstdint>
#include <map>
#include <optional>
#include <stepwatch/run.hpp>
#include <string>
#include <vector>

#include "run/read/run_reader.hpp"
#include "run/recent_code.hpp"
#include "run/recent_steps.hpp"

namespace stepwatch::detail {

// Only a process of this host is known to have died. Another can only fall silent.
enum class ProcessState : std::uint8_t { running, stalled, ended, silent, died };

struct JobStatus {
  Run run;
  ProcessState state = ProcessState::running;
  std::vector<ProcessState> states;  // of the run's processes
  Seconds since_last_write{};
  RecentSums recent;
  RecentCode code;
  std::vector<Finding> findings;  // the most urgent first
};

class STEPWATCH_API LiveJob {
 public:
  // Without an id it follows whichever run is the newest.
  LiveJob(const std::string& path, const std::string& id) : path_(path), reader_(path, id) {}

  // Reads what is new. Throws Error for what waiting cannot mend.
  void refresh(double now_unix_s, const Progress& progress = {});

  // Absent while there is no run to read.
  [[nodiscard]] const std::optional<JobStatus>& now() const noexcept { return now_; }
  [[nodiscard]] const std::string& why_absent() const noexcept { return why_absent_; }
  [[nodiscard]] const std::string& path() const noexcept { return path_; }
  [[nodiscard]] std::uint64_t bytes_read() const noexcept { return reader_.bytes_read(); }

 private:
  // By this host's clock, which need not agree with the writer's.
  struct LastWrite {
    double flushed_unix_s = 0;
    double seen_unix_s = 0;
  };

  std::optional<Run> try_to_read(const Progress& progress);
  Seconds silence_of(const Process& process, double now_unix_s);

  std::string path_;
  RunReader reader_;
  RecentSteps recent_;
  std::map<std::string, LastWrite> last_writes_;  // by file
  std::optional<JobStatus> now_;
  std::string why_absent_;
};

}  // namespace stepwatch::detail
