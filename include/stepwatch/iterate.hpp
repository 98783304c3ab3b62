// Times the wait for each item of a range as the section "data":
//
//   for (const Batch& batch : stepwatch::iterate(loader)) { train(batch); stepwatch::step(); }
#pragma once

#include <iterator>
#include <memory>
#include <optional>
#include <stepwatch/record.hpp>
#include <string>
#include <type_traits>
#include <utility>

namespace stepwatch::inline STEPWATCH_SWITCHED {

// A single-pass view of `Range`. `Thread` gives the calling thread's state in a recorder.
template <class Range, class Thread>
class TimedRange {
  using Position = decltype(std::begin(std::declval<Range&>()));
  using Item = decltype(*std::declval<Position&>());
  static constexpr bool kByReference = std::is_lvalue_reference_v<Item>;

 public:
  class Iterator {
   public:
    using value_type = std::remove_cvref_t<Item>;
    using difference_type = std::ptrdiff_t;

    explicit Iterator(TimedRange& range) : range_(&range) {}
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): as with any iterator, not at the end
    decltype(auto) operator*() const { return *range_->item_; }
    Iterator& operator++() {
      range_->fetch();
      return *this;
    }
    void operator++(int) { range_->fetch(); }
    bool operator==(std::default_sentinel_t /*end*/) const { return !range_->item_; }

   private:
    TimedRange* range_;
  };

  TimedRange(Range&& range, std::string name, Thread thread)
      : range_(std::forward<Range>(range)), name_(std::move(name)), thread_(thread) {}

  TimedRange(const TimedRange&) = delete;
  TimedRange& operator=(const TimedRange&) = delete;
  TimedRange(TimedRange&&) = delete;
  TimedRange& operator=(TimedRange&&) = delete;
  ~TimedRange() { end_loop(); }

  Iterator begin() {
    end_loop();
    if constexpr (kCompiledIn) loop_ = detail::begin_loop(thread_());
    position_.reset();
    fetch();
    return Iterator(*this);
  }
  [[nodiscard]] std::default_sentinel_t end() const { return {}; }

 private:
  // A lazy range does its work in begin(), ++ or *, so all three are inside the section.
  void fetch() {
    Section wait(kCompiledIn ? thread_() : nullptr, name_, kNoLayer);
    item_ = {};
    if (position_) {
      ++*position_;
    } else {
      position_.emplace(std::begin(range_));
    }
    Position& position = *position_;
    if (position == std::end(range_)) {
      wait.cancel();
      end_loop();
    } else if constexpr (kByReference) {
      item_ = std::addressof(*position);
    } else {
      item_.emplace(*position);
    }
  }

  void end_loop() noexcept {
    if constexpr (kCompiledIn) detail::end_loop(thread_(), std::exchange(loop_, {}));
  }

  Range range_;
  std::string name_;
  Thread thread_;
  detail::Loop loop_;
  std::optional<Position> position_;
  std::conditional_t<kByReference, std::add_pointer_t<Item>,
                     std::optional<std::remove_cvref_t<Item>>>
      item_{};
};

template <class Range>
auto iterate(Range&& range, std::string name = "data") {
  const auto thread = [] { return detail::this_thread(); };
  return TimedRange<Range, decltype(thread)>(std::forward<Range>(range), std::move(name), thread);
}

}  // namespace stepwatch::inline STEPWATCH_SWITCHED
