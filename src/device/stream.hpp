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
  [[nodiscard]] virtual StreamTraits traits() const = 0;
};

inline StreamTraits traits_of(const Stream& stream) {
  const auto* known = dynamic_cast<const KnownBackend*>(&stream.backend());
  return known != nullptr ? known->traits() : StreamTraits();
}

// Throws Error for a stream that was inherited through a fork.
EventBackend& usable_backend(const Stream& stream);

}  // namespace stepwatch::detail
