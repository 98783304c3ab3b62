// Counts what a recorder could not take as it was given, and warns of the first of each kind.
#pragma once

#include <atomic>
#include <cstdint>
#include <stepwatch/snapshot.hpp>
#include <string_view>

#include "data/figures.hpp"

namespace stepwatch::detail {

void merge(Dropped& into, const Dropped& from);

class DropCounter {
 public:
  // `what` is "section", "counter" and so on.
  void invalid_name(std::string_view what, std::string_view name, const char* fault) noexcept;
  void invalid_value(std::string_view what, std::string_view name, double value) noexcept;
  void section_over_limit(std::string_view name) noexcept;
  void counter_over_limit(std::string_view name) noexcept;
  void internal_error(const char* cause) noexcept;

  // The counts since the last call.
  Dropped take() noexcept;

 private:
  struct Kind {
    std::atomic<std::uint64_t> count{0};
    std::atomic<bool> warned{false};

    template <class Describe>
    void note(Describe describe) noexcept;
  };

  Kind names_;
  Kind values_;
  Kind sections_;
  Kind counters_;
  Kind errors_;
};

}  // namespace stepwatch::detail
