// Each sample goes into the tree of the thread that makes it, so requests share no lock.
#include <stepwatch/request.hpp>
#include <utility>

#include "base/limits.hpp"
#include "base/sums.hpp"
#include "record/threads.hpp"

namespace stepwatch::detail {
namespace {

void record_figure(const std::shared_ptr<SharedState>& shared, RequestFigure figure,
                   std::uint64_t ns) noexcept {
  if (ThreadTree* tree = own_tree(shared))
    shared->guarded([&] { tree->record_request(figure, ns); });
}

}  // namespace

RequestBase::RequestBase(ThreadState* thread, Seconds waited) noexcept {
  if (thread == nullptr) return;
  shared_ = ThreadTree::of(*thread).shared();
  progress_.made = shared_->clock.now();
  if (waited.count() >= 0 && waited.count() <= kMaxAddedSeconds) {
    progress_.waited_ns = to_ns(waited);
  } else {
    std::exchange(shared_, nullptr)->drops.invalid_value("wait", "request", waited.count());
  }
}

RequestBase& RequestBase::operator=(RequestBase&& other) noexcept {
  if (this == &other) return *this;
  cancel();
  shared_ = std::move(other.shared_);
  progress_ = other.progress_;
  return *this;
}

std::uint64_t RequestBase::age_ns(Ticks now) const noexcept {
  return progress_.waited_ns + shared_->clock.ns_between(progress_.made, now);
}

void RequestBase::start() noexcept {
  if (!shared_ || progress_.first_chunk || std::exchange(progress_.started, true)) return;
  record_figure(shared_, RequestFigure::queue, age_ns(shared_->clock.now()));
}

void RequestBase::chunk(std::int64_t tokens) noexcept {
  if (!shared_ || tokens == 0) return;
  if (tokens < 0) {
    shared_->drops.invalid_value("tokens", "chunk", static_cast<double>(tokens));
    return;
  }
  const Ticks now = shared_->clock.now();
  const Ticks before = std::exchange(progress_.last_chunk, now);
  if (progress_.first_chunk) {
    accumulate(progress_.later_tokens, static_cast<std::uint64_t>(tokens));
    record_figure(shared_, RequestFigure::chunk_gap, shared_->clock.ns_between(before, now));
  } else {
    progress_.first_chunk = now;
    record_figure(shared_, RequestFigure::first_token, age_ns(now));
  }
}

void RequestBase::finish() noexcept {
  if (!shared_) return;
  record_figure(shared_, RequestFigure::latency, age_ns(shared_->clock.now()));
  if (progress_.first_chunk && progress_.later_tokens > 0) {
    const std::uint64_t ns =
        shared_->clock.ns_between(*progress_.first_chunk, progress_.last_chunk);
    record_figure(shared_, RequestFigure::per_token, ns / progress_.later_tokens);
  }
  shared_.reset();
}

void RequestBase::cancel() noexcept {
  if (!shared_) return;
  record_figure(shared_, RequestFigure::cancelled, age_ns(shared_->clock.now()));
  shared_.reset();
}

}  // namespace stepwatch::detail
