#include "runtime/facts.hpp"

#include <string>

#include "runtime/session.hpp"
#include "system/host.hpp"

namespace stepwatch::detail {
namespace {

SharedState& shared_state_of(RecorderBase& recorder) {
  return *RecorderAccess::session(recorder).collector().shared();
}

AllowedCores cores_of_this_process() {
  const std::vector<int> cores = allowed_cores();
  std::string numbers = host_name();
  for (const int core : cores) numbers += " " + std::to_string(core);
  return {.count = cores.size(),
          .quota = cpu_quota(),
          .id = std::to_string(std::hash<std::string>()(numbers))};
}

}  // namespace

ProgramFacts current_facts(const SharedState& shared) {
  ProgramFacts facts = shared.facts.copy();
  if (!facts.cores && !shared.clock.is_manual()) facts.cores = cores_of_this_process();
  return facts;
}

void change_facts(RecorderBase& recorder, const std::function<void(ProgramFacts&)>& change) {
  shared_state_of(recorder).facts.change(change);
}

double seconds_on_clock(RecorderBase& recorder) {
  return to_seconds(shared_state_of(recorder).now_ns()).count();
}

bool has_closed_a_step(RecorderBase& recorder) {
  return shared_state_of(recorder).has_steps.load();
}

}  // namespace stepwatch::detail
