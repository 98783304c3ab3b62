#include "system/machine.hpp"

#include <unistd.h>

#include <array>
#include <atomic>
#include <fstream>
#include <optional>
#include <utility>

#include "base/environment.hpp"
#include "system/nvidia_gpus.hpp"
#include "system/secrets.hpp"

namespace stepwatch::detail {
namespace {

std::optional<int> environment_number(const char* name) {
  const std::optional<int> value = parse_number<int>(environment(name).value_or(""));
  return value >= 0 ? value : std::nullopt;
}

// Aligned as one word, or Clang would call libatomic.
struct alignas(8) RankOverride {
  int rank = -1;
  int world_size = 0;
};
constinit std::atomic<RankOverride> rank_override{RankOverride{}};

// From files alone: this may run on any thread, and before `main`.
std::string device_name() { return name_for_any(visible_gpu_names()).value_or(cpu_name()); }

std::vector<std::string> own_command() {
  std::vector<std::string> whole;
  std::ifstream arguments("/proc/self/cmdline");
  for (std::string argument; std::getline(arguments, argument, '\0');) whole.push_back(argument);
  constexpr std::size_t kMaxCommandBytes = 4096;
  std::vector<std::string> kept;
  std::size_t bytes = 0;
  // Masked first, because a secret that is cut short may not be recognised.
  for (const std::string& argument : mask_secrets(std::move(whole))) {
    if (bytes >= kMaxCommandBytes) break;
    kept.push_back(argument.substr(0, kMaxCommandBytes - bytes));
    bytes += argument.size() + 1;
  }
  return kept;
}

}  // namespace

Process describe_this_process() {
  Process process;
  process.host = host_name();
  process.pid = ::getpid();
  process.parent_pid = ::getppid();
  find_rank(process);
  process.device = device_name();
  process.command = own_command();
  return process;
}

void override_rank(int rank, int world_size) noexcept {
  rank_override.store({.rank = rank, .world_size = world_size});
}

void apply_rank_override(Process& process) noexcept {
  const RankOverride given = rank_override.load();
  if (given.rank < 0) return;
  process.rank = given.rank;
  process.world_size = given.world_size;
}

void find_rank(Process& process) {
  struct Launcher {
    const char* rank;
    const char* world_size;
  };
  // Innermost first: torchrun is often started by one of the others.
  constexpr std::array<Launcher, 4> kLaunchers{{{"RANK", "WORLD_SIZE"},
                                                {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                                                {"PMI_RANK", "PMI_SIZE"},
                                                {"SLURM_PROCID", "SLURM_NTASKS"}}};
  for (const Launcher& launcher : kLaunchers) {
    process.rank = environment_number(launcher.rank);
    if (!process.rank) continue;
    process.world_size = environment_number(launcher.world_size);
    break;
  }
  apply_rank_override(process);
}

}  // namespace stepwatch::detail
