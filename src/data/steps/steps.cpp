#include <algorithm>
#include <stdexcept>
#include <stepwatch/steps.hpp>
#include <string>

#include "base/sums.hpp"
#include "data/steps/stage.hpp"
#include "data/steps/step_rows.hpp"

namespace stepwatch {

Seconds StepStats::finished_total() const noexcept {
  return pending == 0 ? total()
                      : mean().value_or(Seconds{}) * static_cast<double>(count() - pending);
}

Seconds StepStats::on_timeline(const Path& path, Seconds on_host) const {
  for (const auto* shares : {&split, &paused}) {
    const auto own = shares->find(path);
    if (host && own != shares->end())
      on_host += own->second.time - own->second.host.value_or(Seconds{});
  }
  return std::max(on_host, Seconds{});
}

std::optional<Seconds> StepStats::data_wait() const {
  std::optional<Seconds> wait;
  for (const auto& [path, share] : split) {
    if (detail::stage_of(path) == detail::Stage::input)
      wait = wait.value_or(Seconds{}) + share.time;
  }
  return wait;
}

std::optional<Seconds> StepStats::communication() const {
  std::optional<Seconds> wait;
  for (const auto& [path, share] : split) {
    if (detail::stage_of(path) != detail::Stage::communication) continue;
    // Off a timeline, a host that does not wait for its collectives shows only their launch.
    const Seconds on_device = host ? Seconds{} : share.device.value_or(Seconds{});
    wait = wait.value_or(Seconds{}) + std::max(share.time, on_device);
  }
  return wait;
}

std::optional<double> StepStats::tokens_per_s() const noexcept { return rates().tokens_per_s(); }

std::optional<double> StepStats::samples_per_s() const noexcept { return rates().samples_per_s(); }

Rates StepStats::rates() const noexcept {
  Work finished = work;
  for (const detail::WorkField& field : detail::kWorkFields) {
    if (std::optional<double>& amount = finished.*field.member)
      *amount -= (pending_work.*field.member).value_or(0);
  }
  return {.steps = count() - pending, .wall = wall, .work = finished, .capacity = capacity};
}

std::size_t StepSeries::size() const noexcept { return table_ ? table_->rows.rows().size() : 0; }

Step StepSeries::at(std::size_t position) const {
  if (position >= size()) {
    throw std::out_of_range("no step at " + std::to_string(position) + " of " +
                            std::to_string(size()));
  }
  const detail::StepRow& row = table_->rows.rows()[position];
  Step step{.index = row.index,
            .count = row.count,
            .start = detail::to_seconds(row.start_ns),
            .duration = detail::to_seconds(row.total_ns),
            .unattributed = detail::to_seconds(row.unattributed_ns),
            .overlap = detail::to_seconds(row.overlap_ns),
            .slowest_index = row.slowest_index,
            .slowest = detail::to_seconds(row.slowest_ns),
            .work = row.work,
            .split = {},
            .gaps = {},
            .pending = row.is_pending};
  if (row.timeline) {
    step.host = detail::to_seconds(row.timeline->host.ns);
    detail::add_host_split(step.split, row.timeline->host, table_->paths);
    step.device_idle = detail::to_seconds(row.timeline->idle.ns);
  }
  detail::add_split(step.split, row.split, row.device, table_->paths);
  detail::add_gaps(step.gaps, row.gaps, table_->paths);
  return step;
}

}  // namespace stepwatch
