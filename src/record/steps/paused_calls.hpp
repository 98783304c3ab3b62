// Calls that an adapter sees in pieces, such as a model's forward pass and then its loss. Their
// time counts at once, and the pieces make one sample later.
#pragma once

#include <cstdint>
#include <vector>

#include "base/clock.hpp"
#include "record/tree_node.hpp"

namespace stepwatch::detail {

struct SpanTimes {
  std::uint64_t ns = 0;
  std::uint64_t self_ns = 0;
};

// How long a paused call waits for more pieces.
enum class Until : std::uint8_t { finished, step_ends };

class PausedCalls {
 public:
  void add(TreeNode& node, SpanTimes piece, Until until);
  // Makes the samples of those that wait no longer than `until`.
  void finish_paused(Until until) noexcept;
  // Their pieces so far belong to no step, and so neither do their calls.
  void leave_step() noexcept;

  // Time from now on that no child of `parent` takes can be claimed.
  void mark(const Node& parent, Ticks now) noexcept;
  // 0 once `parent` is not the call that was open at the mark.
  [[nodiscard]] std::uint64_t unclaimed_ns(const Node& parent, Ticks now,
                                           const Clock& clock) const noexcept;
  [[nodiscard]] Ticks marked_at() const noexcept { return mark_.at; }

 private:
  struct Call {
    TreeNode* node = nullptr;
    SpanTimes times;
    Until until = Until::finished;
    bool in_step = true;
  };
  struct Mark {
    const Node* parent = nullptr;
    Ticks parent_opened_at = 0;
    std::uint64_t child_ns = 0;
    Ticks at = 0;
  };

  std::vector<Call> calls_;
  Mark mark_;
};

}  // namespace stepwatch::detail
