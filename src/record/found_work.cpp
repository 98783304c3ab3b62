#include "record/found_work.hpp"

#include "record/limits.hpp"
#include "record/merge.hpp"
#include "record/step_rows.hpp"

namespace stepwatch::detail {

void FoundWork::Part::add(std::span<const std::int64_t> more_lengths, const Work& more) {
  any = true;
  merge(work, more);
  // Only a program that never ends a step gets that far.
  if (lengths.size() <= kMaxFoundSequences)
    lengths.insert(lengths.end(), more_lengths.begin(), more_lengths.end());
}

void FoundWork::Part::clear() noexcept {
  any = false;
  lengths.clear();
  work = {};
}

void FoundWork::add(Pass pass, std::span<const std::int64_t> lengths, const Work& work) {
  if (!lengths.empty()) pass_ = pass;
  open_.add(lengths, work);
}

void FoundWork::hold() {
  if (!open_.any) return;
  held_.add(open_.lengths, open_.work);
  open_.clear();
}

void FoundWork::fill_in(Work& step, Meter& meter) {
  if (!held_.any) return;
  Work found = held_.work;
  if (!step.flops && found.flops) meter.note_found_flops();
  if (!step.flops && !held_.lengths.empty()) {
    const Work counted = meter.count(pass_, held_.lengths, {});
    found.bytes = counted.bytes;
    found.hardware_flops = counted.hardware_flops;
    if (counted.hardware_flops) accumulate(found.hardware_flops, found.flops);
    accumulate(found.flops, counted.flops);
  }
  held_.clear();
  for (const WorkField& field : kWorkFields) {
    if (!(step.*field.member)) step.*field.member = found.*field.member;
  }
}

}  // namespace stepwatch::detail
