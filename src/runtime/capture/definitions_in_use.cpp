#include "runtime/capture/definitions_in_use.hpp"

#include <atomic>

#include "format/definitions.hpp"
#include "record/thread_tree.hpp"

namespace stepwatch::detail {
namespace {

constinit std::atomic<std::uint64_t> automatic_serial{0};
constinit std::atomic<bool> has_own_tokens{false};
constinit std::atomic<bool> has_own_samples{false};
constinit std::atomic<bool> has_own_flops{false};

}  // namespace

void note_automatic_recording(RecorderBase* recorder) noexcept {
  ThreadState* thread = RecorderAccess::thread(recorder);
  if (thread == nullptr) return;
  const std::uint64_t serial = ThreadTree::of(*thread).shared()->serial;
  if (automatic_serial.exchange(serial) == serial) return;
  for (auto* has_own : {&has_own_tokens, &has_own_samples, &has_own_flops}) has_own->store(false);
}

void note_own_counts(const Work& work, bool with_lengths) noexcept {
  if (work.tokens || with_lengths) has_own_tokens.store(true, std::memory_order_relaxed);
  if (work.samples || with_lengths) has_own_samples.store(true, std::memory_order_relaxed);
  if (work.flops || with_lengths) has_own_flops.store(true, std::memory_order_relaxed);
}

std::vector<std::string> definitions_in_use(const SharedState& shared) {
  const bool steps_are_found = shared.has_steps.load() && !shared.program_steps.load();
  std::vector<std::string> names;
  const auto add = [&](const Definition& definition, bool holds = true) {
    if (holds) names.emplace_back(definition.name);
  };
  add(kDeviceTimeline, shared.steps.has_retimed());
  if (!steps_are_found && automatic_serial.load() != shared.serial) return names;
  add(kAutoStep, steps_are_found);
  add(kAutoForward);
  add(kAutoEval);
  add(kAutoData);
  add(kAutoTokens, !has_own_tokens.load());
  add(kAutoSamples, !has_own_samples.load());
  add(kAutoFlops, !has_own_flops.load());
  return names;
}

}  // namespace stepwatch::detail
