#include "device/stream.hpp"

#include <stdexcept>
#include <utility>

#include "base/forks.hpp"

namespace stepwatch {

EventBackend& detail::usable_backend(const Stream& stream) {
  if (!stream.backend().is_usable()) throw Error("a device stream cannot be used after a fork");
  return stream.backend();
}

EventBackend::EventBackend() : forks_(detail::fork_depth.load()) {}

EventBackend::~EventBackend() = default;

bool EventBackend::is_usable() const noexcept { return forks_ == detail::fork_depth.load(); }

Stream::Stream(std::shared_ptr<EventBackend> backend) : backend_(std::move(backend)) {
  if (!backend_) throw std::invalid_argument("a stream's back end is null");
}

std::optional<PeakMemory> peak_memory(const Stream& stream) {
  return detail::usable_backend(stream).peak_memory();
}

void reset_peak_memory(const Stream& stream) { detail::usable_backend(stream).reset_peak_memory(); }

}  // namespace stepwatch
