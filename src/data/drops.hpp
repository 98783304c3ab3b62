// Counts what a recorder could not take as it was given, and warns of the first of each kind.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <stepwatch/snapshot.hpp>
#include <string_view>

namespace stepwatch::detail {

struct DroppedField {
  const char* name;
  std::uint64_t Dropped::* member;
};

// In the run file's order.
inline constexpr std::array<DroppedField, 10> kDroppedFields{{
    {"invalid_names", &Dropped::invalid_names},
    {"invalid_values", &Dropped::invalid_values},
    {"over_limit", &Dropped::over_limit},
    {"internal_errors", &Dropped::internal_errors},
    {"failed_writes", &Dropped::failed_writes},
    {"overwritten_events", &Dropped::overwritten_events},
    {"device_queue_full", &Dropped::device_queue_full},
    {"device_in_capture", &Dropped::device_in_capture},
    {"device_errors", &Dropped::device_errors},
    {"unsaved_observations", &Dropped::unsaved_observations},
}};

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
