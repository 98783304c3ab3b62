// Reads this process's memory through the kernel, so that a stale address is an error, not a crash.
#pragma once

#include <stepwatch/detail/api.h>

#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "system/stacks/python_interpreter.hpp"

namespace stepwatch::detail {

struct MemoryRange {
  Address address = 0;
  std::size_t size = 0;
};

// Why the calling thread may not read memory so, as a sentence; empty if it may. Call it before the
// first read, since a seccomp filter may answer that by killing the process.
STEPWATCH_API std::string why_memory_is_unreadable();

// Zero if it lies outside `bytes`.
template <class Value>
Value value_at(std::string_view bytes, Offset offset) {
  Value value{};
  if (offset + sizeof value <= bytes.size()) std::memcpy(&value, &bytes[offset], sizeof value);
  return value;
}

class OwnMemory {
 public:
  // Copies the ranges end to end, and gives how many were copied before the first that failed.
  std::size_t copy(std::span<const MemoryRange> ranges, char* into);
  std::optional<std::string> bytes(MemoryRange range);

  template <class Value>
  std::optional<Value> read(Address address) {
    std::array<char, sizeof(Value)> copied{};
    if (copy({{{address, sizeof(Value)}}}, copied.data()) == 0) return std::nullopt;
    return value_at<Value>({copied.data(), copied.size()}, 0);
  }

  // Empty until the system refuses a read.
  [[nodiscard]] const std::string& refusal() const { return refusal_; }

 private:
  int process_ = 0;
  std::string refusal_;
};

// Memory as it was at nearly one moment. The blocks that are likely to be needed are copied in one
// system call, and any other when it is first read.
class MemorySnapshot {
 public:
  // `block_bytes` is a power of two, and no more than a page.
  MemorySnapshot(OwnMemory& memory, std::size_t block_bytes)
      : memory_(memory), block_bytes_(block_bytes) {}

  void take(std::span<const Address> likely_blocks);
  // The next read there sees memory as it is then.
  void forget(Address address);
  // Since take(), in the order of their first use.
  [[nodiscard]] const std::vector<Address>& used_blocks() const { return used_; }

  template <class Value>
  std::optional<Value> read(Address address) {
    if (address % sizeof(Value) != 0) return std::nullopt;  // so it is within one block
    const char* copied = find(address);
    return copied == nullptr ? std::nullopt
                             : std::optional(value_at<Value>({copied, sizeof(Value)}, 0));
  }

 private:
  struct Block {
    Address address = 0;
    bool is_used = false;
  };

  const char* find(Address address);
  char* room_for(std::size_t first, std::size_t count);

  OwnMemory& memory_;
  std::size_t block_bytes_;
  std::vector<Block> blocks_;
  std::vector<char> bytes_;
  std::vector<Address> used_;
  std::vector<MemoryRange> ranges_;
  std::size_t last_found_ = 0;
};

}  // namespace stepwatch::detail
