#include "system/stacks/python_frames.hpp"

#include <bit>

namespace stepwatch::detail {
namespace {

constexpr int kMostWaitsForAFrame = 16;
constexpr Address kUnreachedRoot = 1;

// Values of a frame's `owner`.
constexpr std::uint8_t kOwnedByGenerator = 1;
constexpr std::uint8_t kOwnedByInterpreter = 3;
constexpr std::uint8_t kOwnedByCStack = 4;

}  // namespace

// In 3.10 frames lie apart on the heap, and later side by side.
FrameWalker::FrameWalker(const PythonInterpreter& python, OwnMemory& memory)
    : python_(python), snapshot_(memory, python.minor_version == 10 ? 512 : 4096) {}

FrameChain* FrameWalker::walk(const PythonThreadState& thread, std::vector<Address>& blocks) {
  snapshot_.take(blocks);
  if (snapshot_.read<std::uint64_t>(thread.address + python_.thread.id) != thread.id ||
      snapshot_.read<Address>(thread.address + python_.thread.pthread) != thread.pthread)
    return nullptr;
  std::optional<Address> innermost = snapshot_.read<Address>(thread.address + python_.thread.frame);
  if (innermost && python_.thread.frame_in_record)
    innermost = snapshot_.read<Address>(*innermost + *python_.thread.frame_in_record);
  const bool is_whole = innermost && follow(*innermost);
  blocks = snapshot_.used_blocks();
  return is_whole ? &chain_ : nullptr;
}

bool FrameWalker::follow(Address innermost) {
  chain_.frames.clear();
  chain_.root = 0;
  int waits = 0;
  Address passed = 0;  // meeting it again shows a cycle
  std::size_t links = 0;
  for (Address address = innermost; address != 0;) {
    const std::optional<Link> link = link_at(address);
    if (!link || address == passed) return false;
    // A frame that has returned or yielded since is awaited for a moment. To begin again at once
    // would lose the time of short functions, which are the ones that return and soon come back.
    const bool has_left =
        link->frame && (link->frame->code == 0 || (link->frame->is_generator && link->caller == 0));
    if (has_left && ++waits <= kMostWaitsForAFrame) {
      snapshot_.forget(address + python_.frame.code);
      snapshot_.forget(address + python_.frame.caller);
      continue;
    }
    if (link->frame) chain_.frames.push_back(*link->frame);
    if (std::has_single_bit(++links)) passed = address;
    if (chain_.frames.size() == kMostFramesWalked || links == 2 * kMostFramesWalked) {
      chain_.root = kUnreachedRoot;
      break;
    }
    chain_.root = address;
    address = link->caller;
  }
  return true;
}

std::optional<FrameWalker::Link> FrameWalker::link_at(Address address) {
  const PythonInterpreter::Frame& offsets = python_.frame;
  const auto caller = snapshot_.read<Address>(address + offsets.caller);
  const auto code = snapshot_.read<Address>(address + offsets.code);
  if (!caller || !code) return std::nullopt;
  if (python_.minor_version == 10) {
    const auto place = snapshot_.read<std::int32_t>(address + offsets.instruction);
    const auto generator = snapshot_.read<Address>(address + offsets.owner);
    if (!place || !generator) return std::nullopt;
    return Link{*caller, {{.code = *code, .place = *place, .is_generator = *generator != 0}}};
  }
  const auto instruction = snapshot_.read<Address>(address + offsets.instruction);
  const auto owner = snapshot_.read<std::uint8_t>(address + offsets.owner);
  if (!instruction || !owner || *owner > kOwnedByCStack) return std::nullopt;
  if (*owner >= kOwnedByInterpreter) return Link{*caller, std::nullopt};
  const Address untagged = *code & ~Address{3};
  const auto bytes = static_cast<std::ptrdiff_t>(*instruction - untagged - python_.code.bytecode);
  return Link{
      *caller,
      {{.code = untagged, .place = bytes / 2, .is_generator = *owner == kOwnedByGenerator}}};
}

}  // namespace stepwatch::detail
