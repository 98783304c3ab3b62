#include "runtime/stacks/sampled_threads.hpp"

#include <unistd.h>

#include <algorithm>
#include <deque>
#include <mutex>
#include <utility>

#include "base/forks.hpp"
#include "base/system_files.hpp"

namespace stepwatch::detail {
namespace {

constexpr std::uint64_t kBatchesToKeepName = 16;

constexpr std::size_t kMostGivenNames = 1024;
constexpr std::size_t kLongestThreadName = 64;

struct GivenNames {
  std::mutex mutex;
  std::deque<std::pair<std::uint32_t, std::string>> latest_first;
};

std::optional<std::string> given_name_of(std::uint32_t thread) {
  auto& given = one_for_this_process<GivenNames>();
  const std::scoped_lock lock(given.mutex);
  const auto found =
      std::ranges::find(given.latest_first, thread, [](const auto& one) { return one.first; });
  return found != given.latest_first.end() ? std::optional(found->second) : std::nullopt;
}

// To the kernel, a thread that was given no name has that of the one that started it.
std::string find_name_of(std::uint32_t thread) {
  if (auto given = given_name_of(thread)) return std::move(*given);
  const std::string name = first_line_of("/proc/self/task/" + std::to_string(thread) + "/comm");
  return name == first_line_of("/proc/self/comm") ? "" : repair_utf8(name);
}

}  // namespace

void name_thread(std::uint32_t thread, std::string_view name) {
  std::string kept = repair_utf8(name.substr(0, kLongestThreadName));
  auto& given = one_for_this_process<GivenNames>();
  const std::scoped_lock lock(given.mutex);
  given.latest_first.emplace_front(thread, std::move(kept));
  if (given.latest_first.size() > kMostGivenNames) given.latest_first.pop_back();
}

void SampledThreads::look(Collector& collector) {
  const SharedState& shared = *collector.shared();
  const std::uint64_t joined = shared.threads_joined.load();
  if (joined != threads_joined_ && collector.try_list_trees(trees_)) threads_joined_ = joined;
  std::erase_if(trees_, [](const auto& tree) { return tree->is_finished(); });
  sections_.clear();
  for (const auto& tree : trees_)
    sections_.push_back(static_cast<PathId>(tree->current.load()->path));

  const std::optional<OpenStep> open = shared.open_step();
  is_before_first_step_ = !open;
  step_ = open && !open->between_loops ? std::optional(shared.closed_steps.load()) : std::nullopt;
  if (open) {
    stepping_thread_ = open->thread;
  } else if (stepping_thread_ == 0) {
    stepping_thread_ = static_cast<std::uint64_t>(getpid());
  }
}

PathId SampledThreads::section_of(std::uint64_t thread) const {
  const auto tree = std::ranges::find(trees_, thread, &ThreadTree::kernel_id);
  return tree != trees_.end() ? sections_[tree - trees_.begin()] : kRootPath;
}

// Not a native thread between two calls of Python, or one that stepwatch started for itself.
bool SampledThreads::runs_program(StackId stack, const StackTable& table) const {
  for (; stack != kEmptyStack; stack = table.caller_of(stack)) {
    const std::string& file = table.line_of(stack).file;
    if (!file.empty() && (own_folder_.size() == 1 || !file.starts_with(own_folder_))) return true;
  }
  return false;
}

const std::string& SampledThreads::name_of(std::uint32_t thread, StackSamples& batch) {
  Named& named = names_[thread];
  if (named.seen_in_batch == batch_) return named.name;
  if (named.seen_in_batch == 0 || batch_ >= named.read_in_batch + kBatchesToKeepName) {
    named.name = find_name_of(thread);
    named.read_in_batch = batch_;
  }
  named.seen_in_batch = batch_;
  if (!named.name.empty()) batch.thread_names[thread] = named.name;
  return named.name;
}

StackSample SampledThreads::sample_of(std::span<const PythonThread> threads, StackSamples& batch) {
  StackSample sample;
  sample.step = step_;
  sample.threads.reserve(threads.size());
  for (const PythonThread& thread : threads) {
    ThreadStack own{.thread = thread.thread,
                    .stack = thread.stack,
                    .section = section_of(thread.thread),
                    .activity = thread.activity,
                    .has_gil = thread.has_gil};
    if (thread.thread == stepping_thread_) {
      own.role = ThreadRole::stepping;
      if (is_before_first_step_ && own.section != kRootPath) sample.step = 0;
      sample.threads.insert(sample.threads.begin(), own);
      continue;
    }
    if (name_of(thread.thread, batch).starts_with("pt_autograd")) own.role = ThreadRole::autograd;
    if (own.role == ThreadRole::autograd || runs_program(own.stack, batch.table))
      sample.threads.push_back(own);
  }
  return sample;
}

void SampledThreads::forget_names() {
  std::erase_if(names_, [this](const auto& each) { return each.second.seen_in_batch != batch_; });
  ++batch_;
}

}  // namespace stepwatch::detail
