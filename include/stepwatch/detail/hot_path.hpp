// The inline part of recording. Everything unusual leaves for the library's `*_slowly` functions.
//
// A thread is the only writer of its state, so updates are a load and a store, never
// locked. The atomics are there for the collector, which reads from another thread.
#pragma once

#include <stepwatch/detail/api.h>

#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <stepwatch/detail/buckets.hpp>
#include <stepwatch/detail/cpu.hpp>
#include <stepwatch/detail/key_table.hpp>
#include <stepwatch/name.hpp>
#include <string_view>

#ifdef __SANITIZE_THREAD__
#define STEPWATCH_DETAIL_TSAN
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define STEPWATCH_DETAIL_TSAN
#endif
#endif

// Callers compile these layouts in. Rename the namespace when one changes, so that a stale binary
// fails to load instead of corrupting memory.
namespace stepwatch::detail::inline layout1 {

using Word = std::atomic<std::uint64_t>;

STEPWATCH_ALWAYS_INLINE std::uint64_t peek(const Word& word) noexcept {
  return word.load(std::memory_order_relaxed);
}

// For the owner, once a section. Compilers will not fold an atomic load into the instruction that
// uses it, and on x86 a plain load is the same access.
template <class Value>
STEPWATCH_ALWAYS_INLINE Value glance(const std::atomic<Value>& word) noexcept {
#if defined(__x86_64__) && !defined(STEPWATCH_DETAIL_TSAN)
  using Aliased [[gnu::may_alias]] = std::uint64_t;
  return std::bit_cast<Value>(*reinterpret_cast<const Aliased*>(&word));
#else
  return word.load(std::memory_order_relaxed);
#endif
}

STEPWATCH_ALWAYS_INLINE void increase(Word& word, std::uint64_t amount) noexcept {
#if defined(__x86_64__) && !defined(STEPWATCH_DETAIL_TSAN)
  // The same load and store as below, in the one instruction that compilers will not choose.
  asm volatile("addq %1, %0" : "+m"(word) : "er"(amount) : "cc", "memory");
#else
  word.store(peek(word) + amount, std::memory_order_release);
#endif
}

// Narrow cells keep a histogram small; a full one carries over into a wide one. Pages that do not
// exist yet point at one shared page of full cells, so one test covers both cases.
using Cell = std::atomic<std::uint16_t>;
inline constexpr std::uint16_t kFullCell = 0xFFFF;

// One path in one thread's call tree.
struct Node {
  std::uint64_t key = 0;
  KeyIndex<Node> children;
  Node* parent = nullptr;
  std::uint64_t child_ns = 0;  // spent in children since this node's span began
  Word opened_at{0};           // means something only while the node is on the thread's stack
  std::uint64_t path = 0;

  Word count{0};
  Word latest_ns{0};  // the one sample that is not in a bucket yet
  Word total_ns{0};
  Word children_ns{0};  // the part of the total that is not self time
  // A sample in [min_ns, min_ns + usual_range) is no new extreme. The collector zeroes the range
  // to have the extremes started afresh.
  Word min_ns{0};
  Word usual_range{0};
  // Both are 0 unless it is an operation that is stopped by name.
  std::uint64_t stop_key = 0;
  std::uint64_t lap_salt = 0;
  std::atomic<bool> from_python{false};  // for the estimate of its cost
  std::array<std::atomic<Cell*>, kPageCount> pages{};
};

struct Counter {
  std::uint64_t key = 0;
  Word whole{0};
};

// A finished section in the ring of recent calls.
struct FinishedCall {
  Word start;
  Word ns_and_path;
};
inline constexpr unsigned kCallPathBits = 16;
inline constexpr std::uint64_t kRingSize = 4096;

struct ThreadState {
  // The owner's identity while nothing needs the slow path, else 0.
  std::atomic<std::uintptr_t> fast_owner{0};
  std::atomic<Node*> current{nullptr};  // the top of the stack of open sections
  std::uint64_t scale = 0;
  Word ring_bytes{0};  // ever written, which saves the hot path a shift
  KeyIndex<Counter> counters;
  std::array<FinishedCall, kRingSize> ring;

  [[nodiscard]] std::uint64_t calls() const noexcept {
    return ring_bytes.load() / sizeof(FinishedCall);
  }
};

// An open section. Without a node it records nothing.
struct Span {
  ThreadState* thread = nullptr;
  Node* node = nullptr;
  Ticks start = 0;
  std::uint64_t frame = 0;  // set inside a task
};

// Whether the process-wide recorder is on, and the calling thread's state in it.
STEPWATCH_API extern std::atomic<bool> process_enabled;
STEPWATCH_API extern STEPWATCH_THREAD_LOCAL ThreadState* process_thread;

STEPWATCH_API ThreadState* join_process_recorder() noexcept;
STEPWATCH_API Span begin_slowly(ThreadState& thread, std::string_view text, int layer) noexcept;
STEPWATCH_API void end_slowly(ThreadState& thread, Node& node, Ticks start,
                              std::uint64_t frame) noexcept;
STEPWATCH_API bool count_slowly(Node& node, unsigned bucket) noexcept;
STEPWATCH_API void widen_extremes(Node& node, std::uint64_t ns) noexcept;
STEPWATCH_API void bump_slowly(ThreadState& thread, std::string_view text, std::uint64_t key,
                               std::uint64_t amount) noexcept;

// Null while the process-wide recorder is off.
STEPWATCH_ALWAYS_INLINE ThreadState* this_thread() noexcept {
  if (!process_enabled.load(std::memory_order_relaxed)) return nullptr;
  ThreadState* thread = process_thread;
  if (thread == nullptr) [[unlikely]] {
    return join_process_recorder();
  }
  return thread;
}

STEPWATCH_ALWAYS_INLINE std::uint64_t section_key(const Name& name, int layer) noexcept {
  return name.key() + (static_cast<std::uint64_t>(std::int64_t{layer} + 1) * kGoldenRatio);
}

// Uses up `child_ns`. The bucket is written first and the count last, so that a reader who finds
// the buckets one short of the count has seen only whole samples.
STEPWATCH_ALWAYS_INLINE void record_sample(Node& node, std::uint64_t ns,
                                           std::uint64_t& child_ns) noexcept {
  // Each sample is filed by the next. A store whose address waits for the counter would hold up
  // every load after it, which costs more than all the rest of a section.
  const unsigned bucket = bucket_of(peek(node.latest_ns));
  Cell& cell = node.pages[bucket / kBucketsPerPage].load(
      std::memory_order_relaxed)[bucket % kBucketsPerPage];
  const auto counted = static_cast<std::uint16_t>(cell.load(std::memory_order_relaxed) + 1);
  if (counted != 0) [[likely]] {
    cell.store(counted, std::memory_order_release);
  } else if (!count_slowly(node, bucket)) {
    return;
  }
  node.latest_ns.store(ns, std::memory_order_release);
  if (ns - glance(node.min_ns) >= glance(node.usual_range)) [[unlikely]] {
    widen_extremes(node, ns);
  }
  if (child_ns != 0) [[unlikely]] {  // most calls are of leaves
    increase(node.children_ns, child_ns < ns ? child_ns : ns);
    child_ns = 0;
  }
  increase(node.total_ns, ns);
  increase(node.count, 1);
}

STEPWATCH_ALWAYS_INLINE void keep_in_ring(ThreadState& thread, const Node& node, Ticks start,
                                          std::uint64_t ns) noexcept {
  const std::uint64_t position = peek(thread.ring_bytes);
  FinishedCall& call = *reinterpret_cast<FinishedCall*>(
      reinterpret_cast<std::byte*>(thread.ring.data()) + (position % sizeof thread.ring));
  call.start.store(start, std::memory_order_release);
  call.ns_and_path.store((ns << kCallPathBits) | node.path, std::memory_order_release);
  thread.ring_bytes.store(position + sizeof(FinishedCall), std::memory_order_release);
}

STEPWATCH_ALWAYS_INLINE void push(ThreadState& thread, Node& node, Ticks start) noexcept {
  node.opened_at.store(start, std::memory_order_relaxed);
  thread.current.store(&node, std::memory_order_release);
}

// For a call that has just left the stack.
STEPWATCH_ALWAYS_INLINE void credit_call(ThreadState& thread, Node& node, Ticks start,
                                         Ticks ticks) noexcept {
  const std::uint64_t ns = scale_ticks(ticks, thread.scale);
  node.parent->child_ns += ns;
  keep_in_ring(thread, node, start, ns);
  record_sample(node, ns, node.child_ns);
}

STEPWATCH_ALWAYS_INLINE Span begin_span(ThreadState* thread, const Name& name, int layer) noexcept {
  if (thread == nullptr) return {};
  const std::uint64_t key = section_key(name, layer);
  Node* node = thread->current.load(std::memory_order_relaxed)->children.find(key);
  if (node == nullptr || glance(thread->fast_owner) == 0) [[unlikely]] {
    // Field by field, or GCC keeps the span in memory on the fast path too.
    const Span slow = begin_slowly(*thread, name.text(), layer);
    return {.thread = thread, .node = slow.node, .start = slow.start, .frame = slow.frame};
  }
  const Ticks start = read_counter();
  push(*thread, *node, start);
  return {.thread = thread, .node = node, .start = start, .frame = 0};
}

STEPWATCH_ALWAYS_INLINE void end_span(const Span& span) noexcept {
  if (span.node == nullptr) return;
  ThreadState& thread = *span.thread;
  Node& node = *span.node;
  const Ticks ticks = read_counter() - span.start;
  if (static_cast<std::int64_t>(ticks) < 0 || glance(thread.fast_owner) != thread_identity() ||
      glance(thread.current) != &node) [[unlikely]] {
    end_slowly(thread, node, span.start, span.frame);
    return;
  }
  thread.current.store(node.parent, std::memory_order_release);
  credit_call(thread, node, span.start, ticks);
}

STEPWATCH_ALWAYS_INLINE void bump_whole(ThreadState& thread, const Name& name,
                                        std::uint64_t amount) noexcept {
  Counter* counter = thread.counters.find(name.key());
  if (counter == nullptr) [[unlikely]] {
    bump_slowly(thread, name.text(), name.key(), amount);
  } else {
    increase(counter->whole, amount);
  }
}

}  // namespace stepwatch::detail::inline layout1
