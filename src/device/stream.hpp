#pragma once

#include <stepwatch/stream.hpp>

namespace stepwatch::detail {

struct StreamTraits {
  bool is_host = false;
  bool may_be_destroyed = false;  // by the program, while its back end lives
};

// One of stepwatch's own, of which more is known than its interface says.
class KnownBackend : public EventBackend {
 public:
  [[nodiscard]] virtual StreamTraits traits() const { return {}; }
  // Of an event that is done, where the device has such a clock. It saves half of the calls.
  virtual std::optional<std::uint64_t> timestamp_ns(Event /*event*/) { return std::nullopt; }
};

// Throws Error for a stream that was inherited through a fork.
EventBackend& usable_backend(const Stream& stream);

}  // namespace stepwatch::detail
