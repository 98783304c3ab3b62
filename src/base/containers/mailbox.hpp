// Hands values from any thread to one reader at a time, without a lock.
#pragma once

#include <atomic>
#include <memory>
#include <utility>

#include "base/non_copyable.hpp"

namespace stepwatch::detail {

template <class Value>
class Mailbox : NonCopyable {
 public:
  ~Mailbox() {
    drain([](const Value& /*unread*/) {});
  }

  void post(Value value) {
    auto* letter = new Letter{std::move(value), newest_.load()};
    while (!newest_.compare_exchange_weak(letter->next, letter)) {
    }
  }

  [[nodiscard]] bool empty() const noexcept {
    return oldest_ == nullptr && newest_.load() == nullptr;
  }

  // Oldest first. If `read` throws, the values after its own stay for the next call.
  template <class Read>
  void drain(Read read) {
    read_taken(read);
    if (newest_.load() == nullptr) return;
    for (Letter* letter = newest_.exchange(nullptr); letter != nullptr;) {
      Letter* older = std::exchange(letter->next, oldest_);
      oldest_ = std::exchange(letter, older);
    }
    read_taken(read);
  }

 private:
  struct Letter {
    Value value;
    Letter* next;
  };

  template <class Read>
  void read_taken(Read& read) {
    while (oldest_ != nullptr) {
      const std::unique_ptr<Letter> letter(std::exchange(oldest_, oldest_->next));
      read(std::move(letter->value));
    }
  }

  std::atomic<Letter*> newest_{nullptr};
  Letter* oldest_ = nullptr;  // the reader's
};

}  // namespace stepwatch::detail
