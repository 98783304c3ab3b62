// Which tree the calling thread has in each recorder, and what happens to it when the thread ends.
#pragma once

#include <memory>

#include "record/shared_state.hpp"
#include "record/thread_tree.hpp"

namespace stepwatch::detail {

// Null before the thread's first use of the recorder.
ThreadTree* find_own_tree(const SharedState& shared) noexcept;

// Makes the tree if need be. Null when the recorder is closed or memory has run out.
ThreadTree* own_tree(const std::shared_ptr<SharedState>& shared) noexcept;

// In a forked child: drops the calling thread's trees without touching their locks.
void forget_inherited_trees() noexcept;

}  // namespace stepwatch::detail
