// Adding up, ordering and bounding profiles of operators.
#pragma once

#include <stepwatch/detail/api.h>

#include <span>
#include <stepwatch/operators.hpp>
#include <string_view>
#include <vector>

namespace stepwatch::detail {

inline constexpr std::size_t kMostShapesOfOperator = 4;
// It ends the note of a profile that cannot stand for the steps round it. Run files hold it,
// so its words cannot change.
inline constexpr std::string_view kOtherWorkNote =
    "These steps may include an evaluation, a compilation or a prefill.";
inline bool has_other_work(const OperatorProfile& profile) {
  return profile.note.ends_with(kOtherWorkNote);
}

// The time by which it is ranked and compared: its kernels' where there is a device, else its own.
inline Seconds ranked_time(const OperatorStats& each, const OperatorProfile& profile) {
  return profile.device ? each.device : each.self;
}

// Puts each list in the order that its type states, and drops the shapes past the limit.
STEPWATCH_API void put_in_order(OperatorProfile& profile);

// Adds another's steps, such as those of another rank. The sum is in order.
STEPWATCH_API void add_profile(OperatorProfile& sum, const OperatorProfile& more);

// Keeps the first, which has the usual steps, and the newest few.
void keep_profile(std::vector<OperatorProfile>& kept, OperatorProfile profile);

// The one that a report shows for a process: the last that was asked for, or else the first.
const OperatorProfile* shown_profile(std::span<const OperatorProfile> profiles);

}  // namespace stepwatch::detail
