#include "record/threads.hpp"

#include <utility>
#include <vector>

#include "base/forks.hpp"
#include "record/collect/collector.hpp"

namespace stepwatch::detail {

inline namespace layout1 {
__thread ThreadState* process_thread = nullptr;
}

namespace {

using OwnTrees = std::vector<std::shared_ptr<ThreadTree>>;

// The library's thread-local storage is static, so it holds pointers only.
STEPWATCH_THREAD_LOCAL OwnTrees* own_trees = nullptr;

// As a key's destructor, it runs after those of thread_local objects, which may still record.
void finish_thread(void* /*marker*/) {
  process_thread = nullptr;
  const std::unique_ptr<OwnTrees> trees(std::exchange(own_trees, nullptr));
  if (!trees) return;
  for (const auto& tree : *trees) {
    if (!tree->shared()->closed.load())
      tree->shared()->guarded([&] {
        tree->operations().cancel_all(std::nullopt, true);
        tree->paused().finish_paused(Until::finished);
      });
    tree->end_mirrored_ranges();
    tree->finish();
    if (const auto collector = tree->shared()->collector.lock()) collector->try_retire_threads();
  }
}

}  // namespace

ThreadTree* find_own_tree(const SharedState& shared) noexcept {
  if (own_trees == nullptr) return nullptr;
  for (const auto& tree : *own_trees) {
    if (tree->shared().get() == &shared) return tree.get();
  }
  return nullptr;
}

ThreadTree* own_tree(const std::shared_ptr<SharedState>& shared) noexcept {
  ThreadTree* found = find_own_tree(*shared);
  if (found != nullptr || shared->closed.load()) return found;
  shared->guarded([&] {
    if (own_trees == nullptr) {
      own_trees = std::make_unique<OwnTrees>().release();
      pthread_setspecific(ThreadKey<finish_thread>::get(), own_trees);
    }
    std::erase_if(*own_trees, [](const auto& tree) {
      return tree->shared()->closed.load() && !tree->has_open_spans();
    });
    own_trees->reserve(own_trees->size() + 1);
    auto tree = std::make_shared<ThreadTree>(shared);
    shared->new_threads.post(tree);
    shared->threads_joined.fetch_add(1);
    found = own_trees->emplace_back(std::move(tree)).get();
  });
  return found;
}

void forget_inherited_trees() noexcept {
  fork_depth.fetch_add(1);
  process_thread = nullptr;
  // Leaked, because sections that were open at the fork still point into them.
  if (const OwnTrees* inherited = std::exchange(own_trees, nullptr)) {
    for (const auto& tree : *inherited) tree->finish();
  }
}

}  // namespace stepwatch::detail
