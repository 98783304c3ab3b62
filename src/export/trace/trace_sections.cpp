// The sections of one process's saved traces, as the tracks of its threads and streams.
#include <algorithm>
#include <deque>
#include <map>
#include <tuple>
#include <utility>

#include "base/text.hpp"
#include "data/paths.hpp"
#include "export/spelling.hpp"
#include "export/trace/trace_tracks.hpp"

namespace stepwatch::detail {
namespace {

// Starts and durations are rounded apart, so a call may overrun its parent or the next a little.
constexpr TraceNs kTraceRoundingNs = 4;

struct SavedCall {
  const TraceEvent* event = nullptr;
  TraceNs start = 0;
  TraceNs end = 0;
};

enum class CallPlace : std::uint8_t { thread, open, stream };

using CallTrackKey = std::tuple<CallPlace, std::uint64_t, std::string>;
using CallTracks = std::map<CallTrackKey, std::vector<SavedCall>>;

CallPlace place_of_call(const TraceEvent& event) {
  if (!event.stream.empty()) return CallPlace::stream;
  return event.open ? CallPlace::open : CallPlace::thread;
}

// Tells the same call in two traces. A trace estimates a device's starts from the steps that it
// holds, so there a call is known by when it was launched.
class CallIdentities {
 public:
  using Identity = std::tuple<CallTrackKey, Path, int, TraceNs, TraceNs>;

  explicit CallIdentities(const Trace& trace) {
    for (const TraceEvent& event : trace.events) {
      const auto was_placed = [&](const TraceStep& step) {
        const TraceNs into = trace_ns(event.start) - trace_ns(step.start);
        return !step.partial && into >= 0 && into < trace_ns(step.duration);
      };
      if (place_of_call(event) == CallPlace::thread && std::ranges::any_of(trace.steps, was_placed))
        launches_[{event.path, event.layer}].push_back(event.start);
    }
  }

  // To be asked in the order of the trace's events.
  Identity of(const TraceEvent& event) {
    Seconds start = event.start;
    if (place_of_call(event) == CallPlace::stream) {
      if (std::deque<Seconds>& own = launches_[{event.path, event.layer}]; !own.empty()) {
        start = own.front();
        own.pop_front();
      }
    }
    return {{place_of_call(event), event.thread, event.stream},
            event.path,
            event.layer,
            trace_ns(start),
            trace_ns(event.duration)};
  }

 private:
  std::map<std::pair<Path, int>, std::deque<Seconds>> launches_;
};

CallTracks distinct_calls(const std::vector<Trace>& traces, TraceNs zero) {
  CallTracks tracks;
  // Counted, because the calls of one trace are all different, however alike they are.
  std::map<CallIdentities::Identity, std::size_t> taken;
  for (const Trace& trace : traces) {
    CallIdentities identities(trace);
    std::map<CallIdentities::Identity, std::size_t> seen;
    for (const TraceEvent& event : trace.events) {
      const CallIdentities::Identity identity = identities.of(event);
      if (event.path.empty() || ++seen[identity] <= taken[identity]) continue;
      ++taken[identity];
      const TraceNs start = zero + trace_ns(event.start);
      tracks[std::get<CallTrackKey>(identity)].push_back(
          {.event = &event, .start = start, .end = start + trace_ns(event.duration)});
    }
  }
  return tracks;
}

// A later trace may have the same call finished, or open for longer. An open call's start is only
// known to some microseconds, so its middle is what is looked for.
void drop_superseded(std::vector<SavedCall>& open, const std::vector<SavedCall>& finished) {
  const auto is_in = [](const SavedCall& call, const std::vector<SavedCall>& others) {
    const TraceNs middle = call.start + ((call.end - call.start) / 2);
    return std::ranges::any_of(others, [&](const SavedCall& other) {
      return other.start <= middle && other.end >= middle &&
             other.event->path == call.event->path && other.event->layer == call.event->layer;
    });
  };
  std::ranges::sort(open, std::greater(), &SavedCall::end);
  std::vector<SavedCall> kept;
  for (const SavedCall& call : open) {
    if (!is_in(call, finished) && !is_in(call, kept)) kept.push_back(call);
  }
  // For the same reason a parent can seem to start after its child.
  for (SavedCall& parent : kept) {
    for (const SavedCall& child : kept) {
      if (child.end == parent.end && is_inside(child.event->path, parent.event->path))
        parent.start = std::min(parent.start, child.start);
    }
  }
  open = std::move(kept);
}

TraceSlice slice_of_call(const SavedCall& call) {
  const TraceEvent& event = *call.event;
  const bool on_device = !event.stream.empty();
  return {.name = event.path.back(),
          .category = on_device ? "device" : "section",
          .start = call.start,
          .end = call.end,
          .arguments = [&event, on_device](JsonWriter& json) {
            json.field("section", printable(slashed(event.path)));
            if (event.layer != kNoLayer) json.field("layer", event.layer);
            if (event.open) json.field("open", true);
            if (on_device) json.field("start", "estimated: the earliest that it can be");
          }};
}

// Lays calls out in stacks, in each of which they nest. The first stack is the track, and the
// others are async slices: tasks that overlap on one thread.
class CallStacks {
 public:
  CallStacks(TraceWriter& writer, const TraceTrack& track) : writer_(writer), track_(track) {}

  void write(std::vector<SavedCall> calls) {
    std::ranges::stable_sort(calls, {}, [](const SavedCall& call) {
      return std::tuple(call.start, call.event->path.size(), -call.end);
    });
    for (const SavedCall& call : calls) add(call);
    for (Stack& stack : stacks_) {
      while (!stack.calls.empty()) pop(stack);
    }
  }

 private:
  struct Stack {
    std::vector<SavedCall> calls;
    std::uint64_t async_id = 0;
    TraceNs free_from = 0;
  };

  static bool can_hold(const SavedCall& outer, const SavedCall& inner) {
    return inner.end <= outer.end + kTraceRoundingNs &&
           is_inside(inner.event->path, outer.event->path);
  }

  void pop(Stack& stack) {
    if (&stack != &stacks_.front())
      writer_.end_async(track_, stack.async_id, slice_of_call(stack.calls.back()));
    stack.free_from = stack.calls.back().end;
    stack.calls.pop_back();
  }

  // Under its nearest ancestor. Which of several tasks that is was not saved, so the tightest.
  Stack& stack_for(const SavedCall& call) {
    const auto fit = [](const Stack* stack) {
      return std::pair(stack->calls.back().event->path.size(), -stack->calls.back().end);
    };
    Stack* best = nullptr;
    Stack* empty = nullptr;
    for (Stack& stack : stacks_) {
      while (!stack.calls.empty() && stack.calls.back().end <= call.start + kTraceRoundingNs &&
             !can_hold(stack.calls.back(), call))
        pop(stack);
      if (stack.calls.empty()) {
        if (empty == nullptr) empty = &stack;
      } else if (can_hold(stack.calls.back(), call) &&
                 (best == nullptr || fit(&stack) > fit(best))) {
        best = &stack;
      }
    }
    if (best != nullptr) return *best;
    return empty != nullptr ? *empty : stacks_.emplace_back();
  }

  void add(SavedCall call) {
    Stack& stack = stack_for(call);
    if (!stack.calls.empty()) call.end = std::min(call.end, stack.calls.back().end);
    call.start = std::max(call.start, stack.free_from);
    call.end = std::max(call.end, call.start);
    stack.free_from = call.start;
    if (&stack == &stacks_.front()) {
      writer_.slice(track_, slice_of_call(call));
    } else {
      if (stack.calls.empty()) stack.async_id = writer_.new_async_id();
      writer_.begin_async(track_, stack.async_id, slice_of_call(call));
    }
    stack.calls.push_back(call);
  }

  TraceWriter& writer_;
  TraceTrack track_;
  std::vector<Stack> stacks_;
};

std::string name_of_track(const CallTrackKey& key, const Process& process) {
  const auto& [place, thread, stream] = key;
  if (place == CallPlace::stream) return stream + " (starts estimated)";
  const std::string name =
      std::cmp_equal(thread, process.pid) ? "main thread" : "thread " + std::to_string(thread);
  return place == CallPlace::open ? name + " (still open)" : name;
}

}  // namespace

std::size_t write_trace_sections(TraceWriter& writer, const TracedProcess& traced,
                                 const std::vector<Trace>& traces) {
  CallTracks tracks = distinct_calls(traces, traced.zero);
  std::size_t written = 0;
  for (auto& [key, calls] : tracks) {
    if (std::get<CallPlace>(key) == CallPlace::open) {
      const auto finished = tracks.find({CallPlace::thread, std::get<std::uint64_t>(key), ""});
      drop_superseded(calls,
                      finished == tracks.end() ? std::vector<SavedCall>() : finished->second);
    }
    if (calls.empty()) continue;
    const TraceTrack track = writer.add_track(traced.number, name_of_track(key, *traced.process));
    CallStacks(writer, track).write(calls);
    written += calls.size();
  }
  return written;
}

}  // namespace stepwatch::detail
