// Repeats one thread's sections as ranges in another profiler.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace stepwatch::detail {

// NVTX's shape: a stack for each thread, and free ranges for what overlaps.
struct RangeCalls {
  int (*push)(const char* name) = nullptr;
  int (*pop)() = nullptr;
  std::uint64_t (*start)(const char* name) = nullptr;
  void (*end)(std::uint64_t range) = nullptr;
};

class ThreadMirror {
 public:
  [[nodiscard]] bool has_open_ranges() const noexcept {
    return !depths_.empty() || !by_frame_.empty();
  }

  // `frame` is 0 for a section on the thread's own stack.
  void begin(const RangeCalls& calls, std::string_view name, std::size_t depth,
             std::uint64_t frame) {
    calls_ = &calls;
    const std::string text(name);
    if (frame != 0) {
      std::uint64_t& range = by_frame_[frame];
      range = calls.start(text.c_str());
    } else {
      depths_.push_back(depth);
      calls.push(text.c_str());
    }
  }

  // Also ends those inside it that are still open.
  void pop_to(std::size_t depth) noexcept {
    for (; !depths_.empty() && depths_.back() >= depth; depths_.pop_back()) calls_->pop();
  }

  void end_frame(std::uint64_t frame) noexcept {
    if (const auto range = by_frame_.extract(frame)) calls_->end(range.mapped());
  }

 private:
  const RangeCalls* calls_ = nullptr;
  std::vector<std::size_t> depths_;
  std::unordered_map<std::uint64_t, std::uint64_t> by_frame_;
};

}  // namespace stepwatch::detail
