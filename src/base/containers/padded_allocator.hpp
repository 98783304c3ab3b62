// An allocator for small lists that the program's thread makes in every step, and that outlive it.
//
// glibc aligns a CPU tensor by cutting a few bytes off each end of a larger block, and gives those
// pieces to the next small requests. While one is held, the tensor's block cannot be used for
// another tensor of its size. A few bytes kept in each step would so cost the program megabytes a
// step.
#pragma once

#include <algorithm>
#include <cstddef>
#include <new>

namespace stepwatch::detail {

template <class Value>
struct PaddedAllocator {
  using value_type = Value;

  static constexpr std::size_t kFewestBytes = 144;  // more than an alignment to 64 bytes cuts off

  PaddedAllocator() = default;
  template <class Other>
  PaddedAllocator(const PaddedAllocator<Other>& /*other*/) noexcept {}

  Value* allocate(std::size_t count) {
    return static_cast<Value*>(::operator new(std::max(count * sizeof(Value), kFewestBytes)));
  }
  void deallocate(Value* values, std::size_t /*count*/) noexcept { ::operator delete(values); }
  bool operator==(const PaddedAllocator&) const = default;
};

}  // namespace stepwatch::detail
