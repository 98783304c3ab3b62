#include "system/stacks/python_threads.hpp"

#include <algorithm>
#include <set>

#include "data/stacks/stack_samples.hpp"

namespace stepwatch::detail {
namespace {

constexpr std::uint64_t kCallsBetweenListings = 32;
constexpr std::size_t kMostStatesWalked = 8192;
constexpr int kListingAttempts = 3;

}  // namespace

bool ThreadStateList::update(bool is_in_doubt) {
  ++calls_since_change_;
  const bool is_due = calls_since_change_ % kCallsBetweenListings == 0 ||
                      (has_unstarted_ && calls_since_change_ < kCallsBetweenListings);
  if (!is_in_doubt && !is_due && has_same_newest()) return false;
  std::optional<std::vector<PythonThreadState>> read;
  for (int attempt = 0; attempt < kListingAttempts && !read; ++attempt) read = read_list();
  std::vector<PythonThreadState> states =
      std::move(read).value_or(std::vector<PythonThreadState>());
  newest_ = states.empty() ? PythonThreadState() : states.front();
  std::ranges::reverse(states);
  states.resize(std::min(states.size(), kMostSampledThreads));

  std::set<std::uint32_t> threads{0};
  for (PythonThreadState& state : states) {
    const auto known = std::ranges::lower_bound(states_, state.id, {}, &PythonThreadState::id);
    if (known != states_.end() && known->id == state.id && known->pthread == state.pthread)
      state.thread = known->thread;
    if (state.thread == 0)
      state.thread = std::max(memory_.read<int>(state.pthread + kernel_id_offset_).value_or(0), 0);
    threads.insert(state.thread);
  }
  // Until a thread starts, its state names no thread, or the one that made it.
  has_unstarted_ = threads.size() <= states.size();
  if (states == states_) return false;
  states_ = std::move(states);
  calls_since_change_ = 0;
  return true;
}

bool ThreadStateList::has_same_newest() {
  std::array<char, sizeof newest_.address + sizeof newest_.id> copied{};
  const std::array<MemoryRange, 2> ranges{
      {{python_.newest_thread, sizeof newest_.address},
       {newest_.address + python_.thread.id, sizeof newest_.id}}};
  const std::string_view bytes(copied.data(), copied.size());
  return memory_.copy(ranges, copied.data()) == ranges.size() &&
         value_at<Address>(bytes, 0) == newest_.address &&
         value_at<std::uint64_t>(bytes, sizeof(Address)) == newest_.id;
}

// The newest first. Absent if the list changed under the walk, or the interpreter is gone.
std::optional<std::vector<PythonThreadState>> ThreadStateList::read_list() {
  const PythonInterpreter::ThreadState& at = python_.thread;
  const std::size_t size =
      std::max({at.previous, at.next, at.interpreter, at.id, at.pthread}) + sizeof(std::uint64_t);
  std::vector<PythonThreadState> states;
  for (Address address = memory_.read<Address>(python_.newest_thread).value_or(0); address != 0;) {
    const std::string state = memory_.bytes({address, size}).value_or("");
    if (value_at<Address>(state, at.interpreter) != python_.state ||
        (!states.empty() && value_at<Address>(state, at.previous) != states.back().address) ||
        states.size() == kMostStatesWalked)
      return std::nullopt;
    states.push_back({.address = address,
                      .id = value_at<std::uint64_t>(state, at.id),
                      .pthread = value_at<Address>(state, at.pthread)});
    address = value_at<Address>(state, at.next);
  }
  return states;
}

}  // namespace stepwatch::detail
