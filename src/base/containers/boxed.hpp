// An optional value that is kept on the heap, so that those who lack it pay only for a pointer.
#pragma once

#include <memory>

namespace stepwatch::detail {

template <class Value>
class Boxed {
 public:
  Boxed() = default;
  Boxed(const Boxed& other) : value_(other ? std::make_unique<Value>(*other) : nullptr) {}
  Boxed(Boxed&&) noexcept = default;
  Boxed& operator=(const Boxed& other) {
    if (this != &other) *this = Boxed(other);
    return *this;
  }
  Boxed& operator=(Boxed&&) noexcept = default;
  ~Boxed() = default;

  Value& emplace() { return *(value_ = std::make_unique<Value>()); }
  explicit operator bool() const noexcept { return value_ != nullptr; }
  [[nodiscard]] const Value* get() const noexcept { return value_.get(); }
  const Value& operator*() const noexcept { return *value_; }
  Value& operator*() noexcept { return *value_; }
  const Value* operator->() const noexcept { return value_.get(); }
  Value* operator->() noexcept { return value_.get(); }

 private:
  std::unique_ptr<Value> value_;
};

}  // namespace stepwatch::detail
