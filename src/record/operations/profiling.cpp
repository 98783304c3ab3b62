// The exported calls of profilers. Like the other recording calls, they never throw.
#include <stepwatch/detail/profiling.hpp>

#include "record/thread_tree.hpp"

namespace stepwatch::detail {
namespace {

template <class Action>
void with_operations(ThreadState& thread, Action action) noexcept {
  with_tree(&thread, [&](ThreadTree& tree) {
    tree.apply_posted_endings();
    action(tree.operations(), *tree.shared());
  });
  ThreadTree::of(thread).serve_requests();
}

}  // namespace

Span begin_tagged_slowly(ThreadState& thread, std::string_view text, int layer, Tag tag) noexcept {
  Span span;
  with_tree(&thread, [&](ThreadTree& tree) { span = tree.begin(text, layer, tag); });
  return span;
}

void start_slowly(ThreadState& thread, std::string_view text, int layer, Tag tag) noexcept {
  with_operations(thread, [&](NamedSpans& operations, SharedState& /*shared*/) {
    operations.start(text, layer, tag, std::nullopt);
  });
}

void stop_slowly(ThreadState& thread, std::string_view text, Tag tag) noexcept {
  with_operations(thread, [&](NamedSpans& operations, SharedState& shared) {
    operations.stop(text, tag, shared.clock.now());
  });
}

void stop_innermost(ThreadState& thread, Tag tag) noexcept {
  with_operations(thread, [&](NamedSpans& operations, SharedState& shared) {
    if (!operations.stop_innermost(tag, shared.clock.now()))
      shared.profiles.note_imbalance(tag.slot, "(unnamed)", {.stops = 1});
  });
}

void lap_slowly(ThreadState& thread, std::string_view text, int layer, Tag tag) noexcept {
  with_operations(thread, [&](NamedSpans& operations, SharedState& shared) {
    const Ticks now = shared.clock.now();
    operations.stop_innermost(tag, now);
    operations.start(text, layer, tag, now);
  });
}

}  // namespace stepwatch::detail
