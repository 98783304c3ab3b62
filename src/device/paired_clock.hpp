// Pairs a stream's clock with the host's.
//
// Events have no absolute time, but the device passes each between two moments that the host
// knows. The earlier of the two is exact whenever the stream was idle.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

namespace stepwatch::detail {

class PairedClock {
 public:
  // The device was at `device_ns` between those two times of the host.
  void add(std::int64_t device_ns, std::int64_t not_before_ns, std::int64_t seen_ns) {
    const Bounds own{.lowest = not_before_ns - device_ns, .highest = seen_ns - device_ns};
    bounds_ = {.lowest = std::max(bounds_.value_or(own).lowest, own.lowest),
               .highest = std::min(bounds_.value_or(own).highest, own.highest)};
  }

  // From what was added since the last call.
  void renew(std::int64_t now_ns) {
    if (!bounds_) return;
    const auto [lowest, highest] = *bounds_;
    bounds_.reset();
    const bool has_lost_time = lowest - std::min(highest, is_paired_ ? highest_ns_ : highest) >
                               kLostNs + ((now_ns - renewed_at_ns_) / kLostParts);
    if (has_lost_time || losses_ < kMostLosses) losses_ = has_lost_time ? losses_ + 1 : 0;
    highest_ns_ = highest;
    // A backlog that drift can explain is none. The limit keeps a stream that is never idle from
    // losing its backlog in the end.
    const std::int64_t drifting_ns =
        std::min(now_ns - idle_at_ns_, std::max(kLongestDriftNs, now_ns - renewed_at_ns_));
    const bool was_idle = !is_paired_ || offset_ns_ - lowest <= drifting_ns / kNsForOneOfDrift;
    offset_ns_ = was_idle ? lowest : std::max(lowest, std::min(offset_ns_, highest));
    if (was_idle) idle_at_ns_ = now_ns;
    renewed_at_ns_ = now_ns;
    is_paired_ = true;
  }

  // False just after it has lost time, and for good if it keeps doing so, as one does that runs
  // only while there is work.
  [[nodiscard]] bool keeps_time() const { return losses_ == 0; }
  [[nodiscard]] std::int64_t on_host(std::int64_t device_ns) const {
    return device_ns + offset_ns_;
  }

 private:
  // 200 parts in a million, which is twice what two common crystals may differ by.
  static constexpr std::int64_t kNsForOneOfDrift = 5000;
  static constexpr std::int64_t kLongestDriftNs = 5'000'000'000;
  static constexpr std::int64_t kLostNs = 100'000;
  static constexpr std::int64_t kLostParts = 20;  // and one in so many of the time
  static constexpr std::int64_t kMostLosses = 3;  // in a row

  struct Bounds {
    std::int64_t lowest;
    std::int64_t highest;
  };

  std::optional<Bounds> bounds_;  // of the offset
  bool is_paired_ = false;
  std::int64_t offset_ns_ = 0;
  std::int64_t highest_ns_ = 0;
  std::int64_t losses_ = 0;
  std::int64_t idle_at_ns_ = 0;
  std::int64_t renewed_at_ns_ = 0;
};

}  // namespace stepwatch::detail
