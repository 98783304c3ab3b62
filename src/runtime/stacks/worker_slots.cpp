#include "runtime/stacks/worker_slots.hpp"

#include <sys/shm.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>

#include "base/sums.hpp"

namespace stepwatch::detail {
namespace {

constexpr std::uint64_t kSegmentMark = 0x31'73'6b'63'61'74'73'77;  // and so its layout

void* attach_segment(int id) {
  void* address = shmat(id, nullptr, 0);
  return reinterpret_cast<std::intptr_t>(address) == -1 ? nullptr : address;
}

}  // namespace

// It starts as zeros, and only the pages that are written take memory.
struct WorkerSlots::Segment {
  // A sequence lock: `version` is odd during a write. Each word is atomic, since reads race with
  // it.
  struct Slot {
    using Word = std::atomic<std::uint64_t>;

    Word version, process, number, activity, overdue_at_ns, size;
    std::array<Word, kMostWorkerStackBytes / sizeof(Word)> stack;
  };

  std::atomic<std::uint64_t> mark, interval_ns;
  std::array<std::atomic<std::uint32_t>, kMostWorkers> owners;
  std::array<Slot, kMostWorkers> slots;
};

std::unique_ptr<WorkerSlots> WorkerSlots::create() {
  const int id = shmget(IPC_PRIVATE, sizeof(Segment), IPC_CREAT | 0600);
  if (id < 0) return nullptr;
  auto* segment = static_cast<Segment*>(attach_segment(id));
  shmctl(id, IPC_RMID, nullptr);  // Linux still lets others attach, until the last has left
  if (segment == nullptr) return nullptr;
  segment->mark.store(kSegmentMark);
  return std::unique_ptr<WorkerSlots>(new WorkerSlots(id, segment));
}

std::unique_ptr<WorkerSlots> WorkerSlots::attach(int id) {
  shmid_ds status{};
  if (shmctl(id, IPC_STAT, &status) != 0 || status.shm_segsz != sizeof(Segment)) return nullptr;
  auto* segment = static_cast<Segment*>(attach_segment(id));
  if (segment == nullptr) return nullptr;
  std::unique_ptr<WorkerSlots> slots(new WorkerSlots(id, segment));
  return segment->mark.load() == kSegmentMark ? std::move(slots) : nullptr;
}

WorkerSlots::~WorkerSlots() { shmdt(segment_); }

void WorkerSlots::set_interval(Seconds interval) noexcept {
  segment_->interval_ns.store(to_ns(interval), std::memory_order_relaxed);
}

Seconds WorkerSlots::interval() const noexcept {
  return to_seconds(segment_->interval_ns.load(std::memory_order_relaxed));
}

std::optional<std::size_t> WorkerSlots::claim(std::uint32_t process) noexcept {
  for (std::size_t slot = 0; slot < kMostWorkers; ++slot) {
    std::uint32_t nobody = 0;
    if (segment_->owners[slot].compare_exchange_strong(nobody, process)) return slot;
  }
  return std::nullopt;
}

void WorkerSlots::release(std::size_t slot, std::uint32_t process) noexcept {
  segment_->owners[slot].compare_exchange_strong(process, 0);
}

std::uint32_t WorkerSlots::owner(std::size_t slot) const noexcept {
  return segment_->owners[slot].load();
}

void WorkerSlots::write(std::size_t slot, const WorkerState& state) noexcept {
  constexpr auto kOrder = std::memory_order_release;
  Segment::Slot& own = segment_->slots[slot];
  const std::uint64_t odd = own.version.load() | 1U;  // its last owner may have died in a write
  own.version.store(odd);
  const std::size_t size = std::min(state.stack.size(), kMostWorkerStackBytes);
  own.process.store(owner(slot), kOrder);
  own.number.store(state.number, kOrder);
  own.activity.store(static_cast<std::uint64_t>(state.activity), kOrder);
  own.overdue_at_ns.store(state.overdue_at_ns, kOrder);
  own.size.store(size, kOrder);
  for (std::size_t at = 0; at < size; at += sizeof(std::uint64_t)) {
    std::uint64_t word = 0;
    std::memcpy(&word, &state.stack[at], std::min(sizeof word, size - at));
    own.stack[at / sizeof word].store(word, kOrder);
  }
  own.version.store(odd + 1);
}

bool WorkerSlots::read(std::size_t slot, WorkerState& into) const {
  const Segment::Slot& other = segment_->slots[slot];
  const std::uint64_t version = other.version.load();
  if (version % 2 == 1 || other.process.load() != owner(slot)) return false;
  into.number = static_cast<std::uint32_t>(other.number.load());
  into.activity = static_cast<Activity>(
      std::min(other.activity.load(), static_cast<std::uint64_t>(Activity::blocked)));
  into.overdue_at_ns = other.overdue_at_ns.load();
  const std::size_t size = std::min<std::uint64_t>(other.size.load(), kMostWorkerStackBytes);
  into.stack.resize(size);
  for (std::size_t at = 0; at < size; at += sizeof(std::uint64_t)) {
    const std::uint64_t word = other.stack[at / sizeof word].load();
    std::memcpy(&into.stack[at], &word, std::min(sizeof word, size - at));
  }
  return other.version.load() == version;
}

}  // namespace stepwatch::detail
