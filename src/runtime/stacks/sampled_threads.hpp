// What a recorder knows of the threads in a sample: their roles, names and open sections.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <unordered_map>

#include "record/collect/collector.hpp"
#include "system/stacks/python_reader.hpp"

namespace stepwatch::detail {

// The name that Python has for a thread. Only the latest are kept.
STEPWATCH_API void name_thread(std::uint32_t thread, std::string_view name);

// For the sampler's thread. Only a thread that is starting can wait for it, for one lookup.
class SampledThreads {
 public:
  explicit SampledThreads(const std::string& stepwatch_folder)
      : own_folder_(stepwatch_folder + '/') {}

  // Notes the step and the sections, just before the stacks are read.
  void look(Collector& collector);
  // Without its time and weight.
  StackSample sample_of(std::span<const PythonThread> threads, StackSamples& batch);
  // For a new batch. Threads name themselves after they start, and ids are used again.
  void forget_names();

 private:
  struct Named {
    std::string name;
    std::uint64_t read_in_batch = 0;
    std::uint64_t seen_in_batch = 0;
  };

  [[nodiscard]] PathId section_of(std::uint64_t thread) const;
  [[nodiscard]] bool runs_program(StackId stack, const StackTable& table) const;
  const std::string& name_of(std::uint32_t thread, StackSamples& batch);

  const std::string own_folder_;
  std::uint64_t threads_joined_ = 0;
  // Each keeps its nodes alive, so a thread may end while they are read.
  std::vector<std::shared_ptr<const ThreadTree>> trees_;
  std::vector<PathId> sections_;  // of each
  std::uint64_t stepping_thread_ = 0;
  std::optional<std::uint64_t> step_;
  bool is_before_first_step_ = true;
  std::uint64_t batch_ = 1;
  std::unordered_map<std::uint32_t, Named> names_;
};

}  // namespace stepwatch::detail
