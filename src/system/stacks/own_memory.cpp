#include "system/stacks/own_memory.hpp"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <system_error>
#include <utility>

namespace stepwatch::detail {
namespace {

constexpr std::size_t kMostRangesInACall = 128;
constexpr std::size_t kMostBlocks = 96;
constexpr Address kNoBlock = 1;

std::string refusal_with(int error) {
  return "The system refuses process_vm_readv, which stacks are read with (" +
         std::generic_category().message(error) + ").";
}

// In a child that may share its parent's memory, so it makes only system calls.
__attribute__((no_sanitize("address", "thread"))) int try_reading(void* /*unused*/) {
  // To the kernel, a limit of one byte means no core dump, not even into a pipe.
  rlimit no_dump{};
  syscall(SYS_prlimit64, 0, RLIMIT_CORE, nullptr, &no_dump);
  no_dump.rlim_cur = no_dump.rlim_max == 0 ? 0 : 1;
  syscall(SYS_prlimit64, 0, RLIMIT_CORE, &no_dump, nullptr);
  char byte = 0;
  const iovec range{.iov_base = &byte, .iov_len = 1};
  syscall(SYS_process_vm_readv, syscall(SYS_getpid), &range, 1UL, &range, 1UL, 0UL);
  // The sampler's other rare calls, with arguments that make them fail.
  syscall(SYS_sched_getattr, 0, nullptr, 0, 0);
  syscall(SYS_sched_setattr, 0, nullptr, 0);
  syscall(SYS_shmget, 0, 0UL, 0);
  return 0;
}

// Sharing spares the copy of a large process's page tables. Before Linux 5.16, a child that was
// killed by a filter took with it all that shared its memory.
bool child_can_share_memory() {
#ifdef __SANITIZE_THREAD__
  return false;  // it takes each clone for a fork
#else
  utsname system{};
  return uname(&system) == 0 && strverscmp(system.release, "5.16") >= 0;
#endif
}

// The child sends no signal as it ends, so the program's own handlers and waits never see it.
bool child_survives_reading() {
  std::vector<char> stack(std::size_t{1} << 16U);
  sigset_t all{};
  sigset_t before{};
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const int flags = child_can_share_memory() ? CLONE_VM | CLONE_VFORK : 0;
  const pid_t child = clone(try_reading, stack.data() + stack.size(), flags, nullptr);
  int status = -1;
  if (child > 0) waitpid(child, &status, __WALL);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return status == 0;
}

}  // namespace

std::string why_memory_is_unreadable() {
  if (prctl(PR_GET_SECCOMP) > 0 && !child_survives_reading())
    return "A seccomp filter may end the process for a system call that stacks need.";
  OwnMemory memory;
  const int known = 1;
  return memory.read<int>(reinterpret_cast<Address>(&known)) ? "" : refusal_with(errno);
}

std::size_t OwnMemory::copy(std::span<const MemoryRange> ranges, char* into) {
  if (ranges.empty() || !refusal_.empty()) return 0;
  if (process_ == 0) process_ = getpid();
  const std::span<const MemoryRange> now =
      ranges.first(std::min(ranges.size(), kMostRangesInACall));
  std::array<iovec, kMostRangesInACall> remote;  // NOLINT(*-member-init): filled as far as is used
  iovec local{.iov_base = into, .iov_len = 0};
  std::size_t count = 0;
  Address end = 0;
  for (const MemoryRange& range : now) {
    if (count == 0 || range.address != end) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr): only the kernel follows it
      remote[count++] = {.iov_base = reinterpret_cast<void*>(range.address), .iov_len = 0};
    }
    remote[count - 1].iov_len += range.size;
    local.iov_len += range.size;
    end = range.address + range.size;
  }
  const ssize_t copied = process_vm_readv(process_, &local, 1, remote.data(), count, 0);
  if (copied < 0) {
    if (errno != EFAULT && errno != ENOMEM && errno != EINVAL && errno != ESRCH)
      refusal_ = refusal_with(errno);
    return 0;
  }
  if (std::cmp_equal(copied, local.iov_len))
    return now.size() + copy(ranges.subspan(now.size()), into + copied);
  std::size_t whole = 0;
  for (auto left = static_cast<std::size_t>(copied); now[whole].size <= left; ++whole)
    left -= now[whole].size;
  return whole;
}

std::optional<std::string> OwnMemory::bytes(MemoryRange range) {
  std::string copied(range.size, '\0');
  if (copy({&range, 1}, copied.data()) == 0) return std::nullopt;
  return copied;
}

void MemorySnapshot::take(std::span<const Address> likely_blocks) {
  ranges_.clear();
  for (const Address block : likely_blocks) ranges_.push_back({block, block_bytes_});
  blocks_.resize(memory_.copy(ranges_, room_for(0, ranges_.size())));
  for (std::size_t i = 0; i < blocks_.size(); ++i) blocks_[i] = {.address = likely_blocks[i]};
  used_.clear();
}

void MemorySnapshot::forget(Address address) {
  const auto block = std::ranges::find(blocks_, address & ~(block_bytes_ - 1), &Block::address);
  if (block != blocks_.end()) block->address = kNoBlock;
}

char* MemorySnapshot::room_for(std::size_t first, std::size_t count) {
  bytes_.resize(std::max(bytes_.size(), (first + count) * block_bytes_));
  return bytes_.data() + (first * block_bytes_);
}

const char* MemorySnapshot::find(Address address) {
  const Address start = address & ~(block_bytes_ - 1);
  if (last_found_ >= blocks_.size() || blocks_[last_found_].address != start)
    last_found_ = std::ranges::find(blocks_, start, &Block::address) - blocks_.begin();
  if (last_found_ == blocks_.size()) {
    // A deep stack needs each block only for a moment. Its frames alternate between two regions.
    if (blocks_.size() >= kMostBlocks + 8) blocks_.resize(last_found_ = kMostBlocks);
    if (memory_.copy({{{start, block_bytes_}}}, room_for(last_found_, 1)) == 0) return nullptr;
    blocks_.push_back({.address = start, .is_used = std::ranges::count(used_, start) > 0});
  }
  if (!std::exchange(blocks_[last_found_].is_used, true) && used_.size() < kMostBlocks)
    used_.push_back(start);
  return &bytes_[(last_found_ * block_bytes_) + (address - start)];
}

}  // namespace stepwatch::detail
