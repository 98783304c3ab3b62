// What is known of how a process is set up, with the user's lines. Adapters report these as they
// see them, and `diagnosis/pitfalls/` judges whether any of it costs the run something.
#pragma once

#include <stepwatch/detail/api.h>

#include <algorithm>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "data/stacks/stack_table.hpp"

namespace stepwatch::detail {

using UserLine = std::optional<CodeLine>;  // absent where it was not seen

struct AllowedCores {
  std::uint64_t count = 1;        // in the affinity mask
  std::optional<double> quota{};  // of its cgroup, in cores
  std::string id{};               // the same for processes on the same cores of one host

  [[nodiscard]] double usable() const {
    return std::min(static_cast<double>(count), quota.value_or(static_cast<double>(count)));
  }
  bool operator==(const AllowedCores&) const = default;
};

// torch's threads for one operator.
struct ThreadPool {
  std::uint64_t threads = 1;
  std::string variable{};  // of the environment, if one gives that number
  UserLine set_at{};

  bool operator==(const ThreadPool&) const = default;
};

// Sums over the times that a loader started its workers and stopped them again.
struct WorkerStarts {
  std::uint64_t count = 0;
  std::uint64_t new_loaders = 0;  // of those, the first of a loader object
  std::uint64_t batches = 0;
  double start_and_stop_s = 0;
  double first_batch_s = 0;  // the wait for it
  double rest_s = 0;         // from then until the stop

  bool operator==(const WorkerStarts&) const = default;
};

// All the loaders that one line made alike.
struct Loader {
  UserLine made_at{};
  std::uint64_t workers = 0;
  bool is_persistent = false;
  bool is_for_evaluation = false;
  UserLine init_function{};         // its worker_init_fn
  WorkerStarts restarts{};          // without the first start
  std::uint64_t first_batches = 0;  // that the first start gave
  bool has_started = false;

  bool operator==(const Loader&) const = default;
};

struct AnomalyDetection {
  std::uint64_t passes = 0;  // backward, with it on
  UserLine set_at{};

  bool operator==(const AnomalyDetection&) const = default;
};

// Sums over the calls of `generate` that had no cache, for one sequence of each.
struct UncachedGeneration {
  std::uint64_t tokens = 0;     // after the first of each call
  std::uint64_t positions = 0;  // that were computed for them
  double seconds = 0;
  UserLine set_at{};
  UserLine called_at{};

  bool operator==(const UncachedGeneration&) const = default;
};

// Sums over the prefills of `generate`.
struct PromptPadding {
  std::uint64_t positions = 0;  // that were computed
  std::uint64_t padding = 0;    // of those
  UserLine called_at{};         // the last call that had some

  bool operator==(const PromptPadding&) const = default;
};

// In the run file's order.
enum class Change : std::uint8_t { other, shape, value };

// Of one function, for one reason.
struct Recompilations {
  std::string function{};
  Change change = Change::other;
  std::string what{};  // "dimension 1 of `x`"; it has no value of the program's
  UserLine called_at{};
  UserLine input_from{};
  std::uint64_t count = 0;
  double seconds = 0;

  bool operator==(const Recompilations&) const = default;
};

// Of a backward pass that retains its graph.
struct GraphSize {
  std::uint64_t step = 0;
  std::uint64_t nodes = 0;      // as far as they were counted
  std::uint64_t old_nodes = 0;  // of those, the ones that earlier steps made
  double backward_s = 0;

  bool operator==(const GraphSize&) const = default;
};

struct AutogradGraph {
  std::vector<GraphSize> sizes{};  // at ever rarer steps
  std::uint64_t kept_steps = 0;    // the graphs of so many steps before the last look were alive
  std::string holder{};            // "Net.state"
  UserLine kept_at{};
  UserLine backward_at{};

  bool operator==(const AutogradGraph&) const = default;
};

// Of a model on an NVIDIA GPU.
struct CudaSettings {
  bool has_unused_tf32 = false;  // the GPU has it, and matrix products may not use it
  bool blocks_launches = false;

  bool operator==(const CudaSettings&) const = default;
};

// Sums over some of the copies from the host to a device.
struct HostCopies {
  std::uint64_t pinned_bytes = 0;
  std::uint64_t unpinned_bytes = 0;
  std::uint64_t largest_unpinned_bytes = 0;
  UserLine largest_at{};

  bool operator==(const HostCopies&) const = default;
};

// The schedule that this process runs its stages in.
struct Pipeline {
  std::uint64_t ranks = 1;
  std::uint64_t position = 0;  // among them; those with the same one run the same layers
  std::uint64_t stages = 1;    // of all ranks, which have several each if it is interleaved
  std::uint64_t micro_batches = 1;
  bool fills_bubble = false;  // with the weights' gradients, as zero-bubble schedules do

  // How long a rank waits while the pipeline fills and drains, for each second that it computes.
  [[nodiscard]] double bubble() const {
    const auto turns = static_cast<double>(micro_batches) * static_cast<double>(stages) /
                       static_cast<double>(ranks);
    return fills_bubble ? 0 : static_cast<double>(ranks - 1) / turns;
  }
  bool operator==(const Pipeline&) const = default;
};

// What is absent was not looked at. Each list is bounded.
struct STEPWATCH_API ProgramFacts {
  std::optional<AllowedCores> cores;
  std::optional<ThreadPool> pool;
  std::vector<Loader> loaders;
  std::optional<AnomalyDetection> anomaly;
  std::optional<UncachedGeneration> generation;
  std::optional<std::vector<Recompilations>> recompilations;  // after the first step
  std::optional<AutogradGraph> graph;
  std::optional<CudaSettings> cuda;
  std::optional<HostCopies> copies;
  // Present where operators are profiled, and empty unless the last try came to nothing.
  std::optional<std::string> why_no_profile;
  std::optional<Pipeline> pipeline;
  std::optional<PromptPadding> prompts;

  // `ended` is of one start of its workers, once they have stopped.
  void add_loader(const Loader& loader, const std::optional<WorkerStarts>& ended);
  void add_generation(std::uint64_t prompt, std::uint64_t new_tokens, double seconds,
                      const UserLine& set_at, const UserLine& called_at);
  // `failed_guard` is in torch's words.
  void add_recompilations(Recompilations more, std::string_view failed_guard);
  void add_graph_size(const GraphSize& size);
  void add_copy(std::uint64_t bytes, bool is_pinned, const UserLine& at);
  // For a new run, which has the same settings.
  void forget_counts();

  bool operator==(const ProgramFacts&) const = default;
};

// Its lock is held only to change or copy them.
class FactLog {
 public:
  void change(const auto& how) {
    const std::scoped_lock lock(mutex_);
    how(facts_);
  }
  [[nodiscard]] ProgramFacts copy() const {
    const std::scoped_lock lock(mutex_);
    return facts_;
  }

 private:
  mutable std::mutex mutex_;
  ProgramFacts facts_;
};

}  // namespace stepwatch::detail
