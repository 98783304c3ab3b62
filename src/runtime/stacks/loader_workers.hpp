// In the process that loaders' workers serve: adds their current stacks to its samples.
#pragma once

#include <array>
#include <map>
#include <string>
#include <unordered_map>

#include "runtime/stacks/worker_slots.hpp"

namespace stepwatch::detail {

// This process's, which are made for its first worker and last as long as it does.
WorkerSlots* worker_slots_if_any();
WorkerSlots* make_worker_slots(Seconds interval);

class LoaderWorkers {
 public:
  // `now_ns` is by the steady clock. `batch` is that of the last call, unless forget_table() came
  // between them.
  void add_threads(WorkerSlots& slots, std::uint64_t now_ns, StackSample& sample,
                   StackSamples& batch);
  void forget_table();

 private:
  enum class Life : std::uint8_t { running, stopped, ended };
  struct Worker {
    std::uint32_t process = 0;
    WorkerState state;
    std::uint64_t heard_ns = 0;    // when it last wrote, or was last found stopped
    std::uint64_t checked_ns = 0;  // when its life was last looked up
    Life life = Life::running;
    bool is_named = false;
  };

  static Life life_of(std::uint32_t process);
  static void check_life(Worker& worker, std::uint64_t now_ns);

  std::array<Worker, kMostWorkers> workers_;
  WorkerState latest_;
  std::unordered_map<std::string, std::optional<StackId>> stacks_;
};

}  // namespace stepwatch::detail
