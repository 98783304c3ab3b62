#include "data/program_facts.hpp"

#include <tuple>
#include <utility>

#include "data/failed_guard.hpp"

namespace stepwatch::detail {
namespace {

constexpr std::size_t kMostFactsInList = 32;

// Null when it is new, and there is no room.
template <class Item>
Item* find_or_add(std::vector<Item>& items, const Item& item, auto key_of) {
  const auto known = std::ranges::find(items, key_of(item), key_of);
  if (known != items.end()) return &*known;
  return items.size() < kMostFactsInList ? &items.emplace_back(item) : nullptr;
}

}  // namespace

void ProgramFacts::add_loader(const Loader& loader, const std::optional<WorkerStarts>& ended) {
  Loader* known = find_or_add(loaders, loader, [](const Loader& each) {
    return std::tie(each.made_at, each.workers, each.is_persistent, each.is_for_evaluation);
  });
  if (known == nullptr || !ended) return;
  if (!std::exchange(known->has_started, true)) {
    known->first_batches = ended->batches;
    return;
  }
  WorkerStarts& sum = known->restarts;
  sum.count += ended->count;
  sum.new_loaders += ended->new_loaders;
  sum.batches += ended->batches;
  sum.start_and_stop_s += ended->start_and_stop_s;
  sum.first_batch_s += ended->first_batch_s;
  sum.rest_s += ended->rest_s;
}

void ProgramFacts::add_generation(std::uint64_t prompt, std::uint64_t new_tokens, double seconds,
                                  const UserLine& set_at, const UserLine& called_at) {
  UncachedGeneration& sum = generation ? *generation : generation.emplace();
  if (new_tokens < 2) return;
  sum.tokens += new_tokens - 1;
  sum.positions += ((new_tokens - 1) * prompt) + ((new_tokens - 1) * new_tokens / 2);
  sum.seconds += seconds;
  sum.set_at = set_at;
  sum.called_at = called_at;
}

void ProgramFacts::add_recompilations(Recompilations more, std::string_view failed_guard) {
  FailedGuard guard = read_failed_guard(failed_guard);
  more.change = guard.change;
  more.what = std::move(guard.what);
  const std::uint64_t count = std::exchange(more.count, 0);
  const double seconds = std::exchange(more.seconds, 0);
  std::vector<Recompilations>& all = recompilations ? *recompilations : recompilations.emplace();
  const auto key_of = [](const Recompilations& each) { return std::tie(each.function, each.what); };
  // Those that happened once make room, since a large model has many.
  if (all.size() == kMostFactsInList && std::ranges::find(all, key_of(more), key_of) == all.end()) {
    const auto once = std::ranges::find(all, 1U, &Recompilations::count);
    if (once != all.end()) all.erase(once);
  }
  Recompilations* known = find_or_add(all, more, key_of);
  if (known == nullptr) return;
  known->count += count;
  known->seconds += seconds;
  if (more.input_from) known->input_from = more.input_from;
}

void ProgramFacts::add_graph_size(const GraphSize& size) {
  std::vector<GraphSize>& sizes = (graph ? *graph : graph.emplace()).sizes;
  if (sizes.size() < kMostFactsInList) sizes.push_back(size);
}

void ProgramFacts::add_copy(std::uint64_t bytes, bool is_pinned, const UserLine& at) {
  HostCopies& sum = copies ? *copies : copies.emplace();
  (is_pinned ? sum.pinned_bytes : sum.unpinned_bytes) += bytes;
  if (is_pinned || bytes <= sum.largest_unpinned_bytes) return;
  sum.largest_unpinned_bytes = bytes;
  sum.largest_at = at;
}

void ProgramFacts::forget_counts() {
  for (Loader& loader : loaders) {
    loader.restarts = {};
    loader.has_started = false;
  }
  if (anomaly) anomaly->passes = 0;
  if (recompilations) recompilations->clear();
  generation.reset();
  prompts.reset();
  graph.reset();
  copies.reset();
}

}  // namespace stepwatch::detail
