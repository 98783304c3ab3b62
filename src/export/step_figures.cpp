#include "export/step_figures.hpp"

#include "data/rates/rate_figures.hpp"
#include "data/steps/step_rows.hpp"

namespace stepwatch::detail {

std::pair<std::uint64_t, std::map<std::string, double>> step_figures(
    const StepSeries& recent, std::uint64_t first, const std::optional<Basis>& basis) {
  std::map<std::string, double> figures;
  Rates rates;
  std::uint64_t next = first;
  for (std::size_t left = recent.size(); left > 0; --left) {
    const Step step = recent.at(left - 1);
    if (step.index < first) break;
    if (rates.steps++ == 0) next = step.index + 1;
    rates.wall += step.duration;
    merge(rates.work, step.work);
    figures["step_time_s"] += step.duration.count();
    figures["time_s/unattributed"] += step.unattributed.count();
    for (const auto& [path, share] : step.split) {
      if (path.size() > 1) continue;
      figures["time_s/" + path.front()] += share.time.count();
      if (share.device) figures["device_s/" + path.front()] += share.device->count();
    }
  }
  for (auto& [name, sum] : figures) sum /= static_cast<double>(rates.steps);
  if (basis) {
    const double device_s = rates.wall.count() * static_cast<double>(basis->devices);
    if (basis->peak.flops) rates.capacity.flops = *basis->peak.flops * device_s;
    if (basis->peak.bandwidth) rates.capacity.bytes = *basis->peak.bandwidth * device_s;
  }
  for (const RateFigure& figure : kRateFigures) {
    if (const auto value = (rates.*figure.get)()) figures[figure.name] = *value;
  }
  return {next, std::move(figures)};
}

}  // namespace stepwatch::detail
