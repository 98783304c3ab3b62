// The latencies of a server's requests:
//
//   stepwatch::Request request;   // it has arrived
//   request.start();              // it leaves the queue
//   request.chunk(3);             // three tokens go out
//   request.finish();
//   const auto p99 = stepwatch::snapshot().requests.first_token.percentile(99);
#pragma once

#include <stepwatch/detail/api.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <stepwatch/detail/hot_path.hpp>
#include <stepwatch/detail/switch.hpp>
#include <stepwatch/seconds.hpp>

namespace stepwatch {
namespace detail {

struct SharedState;

// The half of `Request` that does not depend on STEPWATCH_DISABLE.
class STEPWATCH_API RequestBase {
 public:
  RequestBase(ThreadState* thread, Seconds waited) noexcept;
  RequestBase(RequestBase&& other) noexcept = default;
  RequestBase& operator=(RequestBase&& other) noexcept;
  RequestBase(const RequestBase&) = delete;
  RequestBase& operator=(const RequestBase&) = delete;
  ~RequestBase() { cancel(); }

  // It leaves the queue. Only the first call counts.
  void start() noexcept;
  // Output reaches the client. A chunk of no tokens counts for nothing.
  void chunk(std::int64_t tokens = 1) noexcept;
  // After either, no call counts. A request that is destroyed unfinished is cancelled.
  void finish() noexcept;
  void cancel() noexcept;

 private:
  struct Progress {
    Ticks made = 0;
    std::uint64_t waited_ns = 0;
    bool started = false;
    std::optional<Ticks> first_chunk;
    Ticks last_chunk = 0;
    std::uint64_t later_tokens = 0;  // after the first chunk
  };

  [[nodiscard]] std::uint64_t age_ns(Ticks now) const noexcept;

  std::shared_ptr<SharedState> shared_;  // null once it has ended
  Progress progress_;
};

}  // namespace detail

inline namespace STEPWATCH_SWITCHED {

// One request, which may pass from thread to thread but is used by one at a time. No call throws.
class Request : public detail::RequestBase {
 public:
  // `waited` is how long ago it arrived.
  explicit Request(Seconds waited = {}) noexcept
      : RequestBase(kCompiledIn ? detail::this_thread() : nullptr, waited) {}
  Request(detail::ThreadState* thread, Seconds waited) noexcept : RequestBase(thread, waited) {}
};

}  // namespace STEPWATCH_SWITCHED
}  // namespace stepwatch
