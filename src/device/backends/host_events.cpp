// The back end of a CPU: an event is a reading of the host clock, and is done at once.
#include <algorithm>
#include <bit>
#include <chrono>
#include <fstream>
#include <mutex>
#include <stepwatch/stream.hpp>
#include <string>
#include <utility>
#include <vector>

#include "base/system_files.hpp"
#include "device/stream.hpp"

namespace stepwatch {
namespace {

// Twice the largest cache, since no cache evicts in strict order.
std::size_t eviction_bytes() {
  std::size_t largest = std::size_t{16} << 20U;
  for (int index = 0; index < 8; ++index) {
    const auto kibibytes = detail::number_in("/sys/devices/system/cpu/cpu0/cache/index" +
                                             std::to_string(index) + "/size");
    largest = std::max(largest, static_cast<std::size_t>(kibibytes.value_or(0)) << 10U);
  }
  return 2 * largest;
}

class HostEvents : public detail::KnownBackend {
 public:
  explicit HostEvents(std::optional<ManualClock> clock) : clock_(std::move(clock)) {}

  [[nodiscard]] std::string label() const override { return "cpu (host clock)"; }
  [[nodiscard]] detail::StreamTraits traits() const override { return {.is_host = true}; }
  [[nodiscard]] bool is_usable() const noexcept override { return true; }

  Event record(Event /*spare*/) override {
    const std::chrono::nanoseconds now =
        clock_ ? clock_->now() : std::chrono::steady_clock::now().time_since_epoch();
    // NOLINTNEXTLINE(bugprone-bitwise-pointer-cast)
    return std::bit_cast<Event>(now.count() + 1);  // never null
  }
  bool is_done(Event /*event*/) override { return true; }
  bool wait(Event /*event*/) override { return true; }
  Seconds elapsed(Event start, Event end) override {
    return std::chrono::nanoseconds(std::bit_cast<std::int64_t>(end) -
                                    std::bit_cast<std::int64_t>(start));
  }
  void destroy(Event /*event*/) noexcept override {}

  // Reads, so that no dirty line is left for the timed call to write back. It reaches the private
  // caches of the calling thread's core only.
  bool evict_cache() override {
    std::call_once(made_buffer_, [this] { eviction_buffer_.assign(eviction_bytes(), 1); });
    constexpr std::size_t kLine = 64;
    const volatile char* bytes = eviction_buffer_.data();
    for (std::size_t at = 0; at < eviction_buffer_.size(); at += kLine)
      static_cast<void>(bytes[at]);
    return true;
  }

  std::optional<PeakMemory> peak_memory() override {
    const std::optional<std::uint64_t> bytes = detail::peak_resident_bytes();
    if (!bytes) return std::nullopt;
    return PeakMemory{.bytes = *bytes, .source = "peak resident memory of the process"};
  }

  void reset_peak_memory() override {
    constexpr const char* kResetPeak = "5";
    if (!(std::ofstream("/proc/self/clear_refs") << kResetPeak << std::flush)) {
      throw Error("cannot reset the peak resident memory: /proc/self/clear_refs cannot be written");
    }
  }

 private:
  std::optional<ManualClock> clock_;
  std::once_flag made_buffer_;
  std::vector<char> eviction_buffer_;
};

}  // namespace

Stream host_stream() {
  static const auto* const stream = new Stream(std::make_shared<HostEvents>(std::nullopt));
  return *stream;
}

Stream host_stream(const ManualClock& clock) { return Stream(std::make_shared<HostEvents>(clock)); }

}  // namespace stepwatch
