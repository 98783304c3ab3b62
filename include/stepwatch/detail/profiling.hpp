// The inline part of a profiler. Its operations are sections, on the thread's own stack, whose
// nodes are kept apart from those of other profilers by a tag.
#pragma once

#include <stepwatch/detail/api.h>

#include <cstdint>
#include <stepwatch/detail/hot_path.hpp>
#include <stepwatch/name.hpp>
#include <string_view>

namespace stepwatch::detail {

// In the run file's order.
enum class PathKind : std::uint8_t {
  section,
  operation,
  inference,
  pass,
  unsampled_pass,
  request,
  gap
};

// One for each living profiler. 0 is none.
using Slot = std::uint32_t;

struct Tag {
  Slot slot = 0;
  PathKind kind = PathKind::section;
  bool by_name = false;  // ended by a stop with its name, so nobody holds its span

  // Added to the keys of its nodes.
  [[nodiscard]] std::uint64_t salt() const noexcept {
    return scramble((std::uint64_t{slot} << 4U) | (static_cast<std::uint64_t>(kind) << 1U) |
                    static_cast<std::uint64_t>(by_name));
  }
};

// A tag with its salt worked out.
struct SaltedTag {
  explicit SaltedTag(Tag own) noexcept : tag(own), salt(own.salt()) {}

  Tag tag;
  std::uint64_t salt;
};

STEPWATCH_API Span begin_tagged_slowly(ThreadState& thread, std::string_view text, int layer,
                                       Tag tag) noexcept;
STEPWATCH_API void start_slowly(ThreadState& thread, std::string_view text, int layer,
                                Tag tag) noexcept;
STEPWATCH_API void stop_slowly(ThreadState& thread, std::string_view text, Tag tag) noexcept;
STEPWATCH_API void stop_innermost(ThreadState& thread, Tag tag) noexcept;
STEPWATCH_API void lap_slowly(ThreadState& thread, std::string_view text, int layer,
                              Tag tag) noexcept;

// Null when it takes the slow path.
STEPWATCH_ALWAYS_INLINE Node* usual_child(const ThreadState& thread, const Name& name, int layer,
                                          std::uint64_t salt) noexcept {
  Node* node = glance(thread.current)->children.find(section_key(name, layer) + salt);
  return glance(thread.fast_owner) != 0 ? node : nullptr;
}

STEPWATCH_ALWAYS_INLINE Span begin_tagged(ThreadState* thread, const Name& name, int layer,
                                          const SaltedTag& own) noexcept {
  if (thread == nullptr) return {};
  Node* node = usual_child(*thread, name, layer, own.salt);
  if (node == nullptr) [[unlikely]] {
    return begin_tagged_slowly(*thread, name.text(), layer, own.tag);
  }
  const Ticks start = read_counter();
  push(*thread, *node, start);
  return {.thread = thread, .node = node, .start = start, .frame = 0};
}

STEPWATCH_ALWAYS_INLINE void start_named(ThreadState* thread, const Name& name, int layer,
                                         const SaltedTag& own) noexcept {
  if (thread == nullptr) return;
  if (Node* node = usual_child(*thread, name, layer, own.salt)) [[likely]] {
    push(*thread, *node, read_counter());
  } else {
    start_slowly(*thread, name.text(), layer, own.tag);
  }
}

STEPWATCH_ALWAYS_INLINE void stop_named(ThreadState* thread, const Name& name,
                                        const SaltedTag& own) noexcept {
  if (thread == nullptr) return;
  Node& node = *glance(thread->current);
  const Ticks start = glance(node.opened_at);
  const Ticks ticks = read_counter() - start;
  if (node.stop_key != name.key() + own.salt || glance(thread->fast_owner) == 0 ||
      static_cast<std::int64_t>(ticks) < 0) [[unlikely]] {
    stop_slowly(*thread, name.text(), own.tag);
    return;
  }
  thread->current.store(node.parent, std::memory_order_release);
  credit_call(*thread, node, start, ticks);
}

STEPWATCH_ALWAYS_INLINE void lap_named(ThreadState* thread, const Name& name, int layer,
                                       const SaltedTag& own) noexcept {
  if (thread == nullptr) return;
  Node& node = *glance(thread->current);
  Node* next = node.lap_salt == own.salt
                   ? node.parent->children.find(section_key(name, layer) + own.salt)
                   : nullptr;
  const Ticks start = glance(node.opened_at);
  const Ticks now = read_counter();
  if (next == nullptr || glance(thread->fast_owner) == 0 || now < start) [[unlikely]] {
    lap_slowly(*thread, name.text(), layer, own.tag);
    return;
  }
  push(*thread, *next, now);
  credit_call(*thread, node, start, now - start);
}

}  // namespace stepwatch::detail
