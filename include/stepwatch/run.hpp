// A saved run: finished, crashed or still going.
//
//   const stepwatch::Run run = stepwatch::read_run("runs");
//   std::cout << stepwatch::format_report(run);
#pragma once

#include <stepwatch/detail/api.h>

#include <cstdint>
#include <optional>
#include <stepwatch/error.hpp>
#include <stepwatch/seconds.hpp>
#include <stepwatch/snapshot.hpp>
#include <stepwatch/steps.hpp>
#include <string>
#include <vector>

namespace stepwatch {

struct OpenSection {
  Path path;
  std::uint64_t thread = 0;  // the kernel's thread id
  std::uint64_t count = 1;   // more than one when tasks overlap
  Seconds age{};             // their mean age
};

// One process of a run, and so one file.
struct Process {
  std::string file;
  std::string host;
  std::int64_t pid = 0;
  std::int64_t parent_pid = 0;
  std::optional<int> rank;
  std::optional<int> world_size;
  std::string device;
  std::vector<std::string> command;
  double started_unix_s = 0;
  double flushed_unix_s = 0;
  bool ended = false;  // it closed its file; false when it was killed or is still running
  std::uint64_t step_count = 0;
  std::vector<OpenSection> open_sections;  // at the last flush
};

// A part of a file that could not be read, and was left out.
struct Damage {
  std::string file;
  std::string description;
};

struct Run {
  std::string id;
  Snapshot snapshot;               // all processes together
  std::vector<Process> processes;  // by rank, then by start
  std::vector<Damage> damage;
  std::vector<std::string> other_runs;  // in the same folder, oldest first

  // Every process ended, and every byte was read.
  [[nodiscard]] STEPWATCH_API bool complete() const noexcept;
};

// Reads the run `id` from a folder, by default the newest; or reads a single run file.
// Throws Error when there is nothing to read, or when a file is from a newer version.
STEPWATCH_API Run read_run(const std::string& path, const std::string& id = {});

// Reads one process's steps from its file.
STEPWATCH_API StepSeries read_steps(const Process& process);

}  // namespace stepwatch
