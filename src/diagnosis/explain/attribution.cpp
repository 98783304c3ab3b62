#include "diagnosis/explain/attribution.hpp"

#include <algorithm>
#include <functional>
#include <utility>

#include "base/sums.hpp"
#include "diagnosis/step_facts.hpp"

namespace stepwatch::detail {
namespace {

// A child with this much of its parent's rise is named in its place.
constexpr double kChildShare = 0.7;
// Collectives beside a step are named when they rose by this much of its rise.
constexpr double kCollectivesShare = 0.8;

MeanStep::Parts lifted_parts(const Shares& shares, const PathList& paths, double steps) {
  std::map<Path, double> named;
  for (const Share& share : shares) {
    Path path = names_of(paths, share.path);
    for (std::string& name : path) name = std::string(without_sampling(name));
    named[std::move(path)] += to_seconds(share.ns).count() / steps;
  }

  const bool trains = std::ranges::any_of(
      named, [](const auto& entry) { return loop_role_of(entry.first) == LoopRole::update; });
  const auto lifted_stage = [trains](const Path& path) {
    if (stage_round_compilation(path) != Stage::other) return Stage::compile;
    const Stage stage = stage_of(path);
    return trains && stage == Stage::prefill ? Stage::other : stage;
  };

  MeanStep::Parts parts;
  std::map<Path, double> most;
  for (const auto& [path, seconds] : named) {
    Path key;  // from the innermost stage on
    Stage stage = Stage::other;
    Path prefix;
    for (const std::string& name : path) {
      prefix.push_back(name);
      if (const Stage own = lifted_stage(prefix); own != Stage::other) {
        // Its time leaves the sections round it.
        for (; prefix.size() == path.size() && !key.empty(); key.pop_back())
          parts[key].seconds -= seconds;
        key.clear();
        stage = own;
      }
      key.push_back(name);
    }
    MeanStep::Part& part = parts[key];
    part.seconds += seconds;
    part.stage = stage;
    if (double& highest = most[key]; seconds >= highest) {
      highest = seconds;
      part.section = path;
    }
  }
  return parts;
}

void add_parts(MeanStep::Parts& into, const MeanStep::Parts& from, double weight) {
  for (const auto& [key, part] : from) {
    const auto [own, is_new] = into.emplace(key, part);
    own->second.seconds = (is_new ? 0 : own->second.seconds) + (weight * part.seconds);
  }
}

class PartChanges {
 public:
  PartChanges(const MeanStep::Parts& before, const MeanStep::Parts& after,
              const AttributionOptions& options)
      : options_(options) {
    const auto counts = [&](Stage stage) {
      return (options.with_side_tasks || !is_side_task(stage)) &&
             (options.with_communication || stage != Stage::communication);
    };
    for (const auto& [key, part] : before) {
      if (counts(part.stage))
        changes_[key] = {.section = part.section, .stage = part.stage, .before = part.seconds};
    }
    for (const auto& [key, part] : after) {
      if (!counts(part.stage)) continue;
      SectionRise& change = changes_[key];
      change = {.section = part.section,
                .stage = part.stage,
                .before = change.before,
                .after = part.seconds};
    }
  }

  [[nodiscard]] Attribution result() const {
    Attribution cause;
    // A rank that slows down waits less for the others. That must not hide how the rest grew.
    double working = 0;
    double saved_wait = 0;
    for (const auto& [key, change] : changes_) {
      if (key.size() > 1) continue;
      cause.rise += rise_of(change);
      if (change.stage == Stage::communication) {
        saved_wait += std::max(-rise_of(change), 0.0);
      } else {
        working += options_.scale * change.before;
      }
      if (rise_of(change) > 0) cause.changes.push_back(narrowed(key));
    }
    if (cause.rise <= 0) return {};
    for (SectionRise& change : cause.changes)
      change.share = std::min(rise_of(change) / (cause.rise + saved_wait), 1.0);
    std::ranges::stable_sort(cause.changes, std::greater(), &SectionRise::share);
    const SectionRise& first = cause.changes.front();
    const double own = options_.scale * first.before;
    const double rest = first.stage == Stage::communication ? working : working - own;
    const bool outgrew_the_rest = first.share * rest >= kOutgrowth * (1 - first.share) * own;
    cause.singled_out = first.share >= 0.9 || (first.share > 0.55 && outgrew_the_rest);
    return cause;
  }

 private:
  [[nodiscard]] double rise_of(const SectionRise& change) const {
    return change.after - (options_.scale * change.before);
  }

  [[nodiscard]] SectionRise narrowed(const Path& key) const {
    const SectionRise& own = changes_.at(key);
    const Path outer = key.empty() ? Path{""} : key;
    for (auto inner = changes_.upper_bound(outer); inner != changes_.end(); ++inner) {
      const Path& path = inner->first;
      if (path.size() <= outer.size() || !std::equal(outer.begin(), outer.end(), path.begin()))
        break;
      if (path.size() == outer.size() + 1 && rise_of(inner->second) >= kChildShare * rise_of(own))
        return narrowed(path);
    }
    return own;
  }

  const AttributionOptions& options_;
  std::map<Path, SectionRise> changes_;
};

}  // namespace

MeanStep::MeanStep(const StepRow& sum, const PathList& paths) {
  if (sum.count == 0) return;
  const auto steps = static_cast<double>(sum.count);
  seconds = to_seconds(sum.total_ns).count() / steps;
  const WorkAmount done = amount_of(sum.work);
  work = done.measure == Measure::none ? 0 : done.amount / steps;
  parts = lifted_parts(sum.split, paths, steps);
  parts[{}].seconds = to_seconds(sum.unattributed_ns).count() / steps;
  for (const Share& gap : sum.gaps) {
    const Path path = gap_path(paths.at(gap.path).name);
    parts[path] = {.seconds = to_seconds(gap.ns).count() / steps, .section = path};
  }
  device = lifted_parts(sum.device, paths, steps);
  if (!sum.is_on_timeline()) return;
  for (auto& [key, part] : std::exchange(device, {})) {
    if (key.size() > 1 || part.stage != Stage::communication) continue;
    const auto in_step = parts.find(key);
    if (in_step != parts.end())
      part.seconds = std::max(part.seconds - in_step->second.seconds, 0.0);
    beside[key] = part;
  }
}

void MeanStep::add(const MeanStep& other, double weight) {
  seconds += weight * other.seconds;
  work += weight * other.work;
  add_parts(parts, other.parts, weight);
  add_parts(device, other.device, weight);
  add_parts(beside, other.beside, weight);
}

void MeanStep::shorten_wait(double by) {
  const double waiting = seconds_in(Stage::communication);
  if (waiting <= 0 || by <= 0) return;
  const double share = std::min(by / waiting, 1.0);
  seconds -= share * waiting;
  for (Parts* each : {&parts, &device}) {
    for (auto& [key, part] : *each) {
      if (part.stage == Stage::communication) part.seconds *= 1 - share;
    }
  }
}

double MeanStep::seconds_in(Stage stage) const {
  const auto sum = [stage](const Parts& all) {
    double total = 0;
    for (const auto& [key, part] : all)
      total += key.size() == 1 && part.stage == stage ? part.seconds : 0;
    return total;
  };
  return stage == Stage::communication ? std::max(sum(parts), sum(device)) : sum(parts);
}

double MeanStep::seconds_beside() const {
  double sum = 0;
  for (const auto& [key, part] : beside) sum += part.seconds;
  return sum;
}

double MeanStep::own_seconds() const {
  double own = seconds;
  for (const auto& [key, part] : parts)
    own -= key.size() == 1 && is_side_task(part.stage) ? part.seconds : 0;
  return std::max(own, 0.0);
}

const MeanStep::Part* MeanStep::largest(Stage stage) const {
  const Parts::value_type* found = nullptr;
  double most = 0;
  for (const auto& entry : parts) {  // a parent comes before its children
    const auto& [key, part] = entry;
    if (part.stage != stage) continue;
    const bool is_larger = key.size() == 1 && (found == nullptr || part.seconds > most);
    const bool has_most_of_it = found != nullptr && key.size() == found->first.size() + 1 &&
                                std::equal(found->first.begin(), found->first.end(), key.begin()) &&
                                part.seconds >= kChildShare * found->second.seconds;
    if (is_larger) most = part.seconds;
    if (is_larger || has_most_of_it) found = &entry;
  }
  return found != nullptr ? &found->second : nullptr;
}

std::optional<Path> Attribution::section() const {
  return singled_out ? if_section(changes.front().section) : std::nullopt;
}

Attribution attribute(const MeanStep& before, const MeanStep& after,
                      const AttributionOptions& options) {
  const Attribution on_host = PartChanges(before.parts, after.parts, options).result();
  // The wait for a side stream's collective is in whichever section needs its result.
  Attribution beside = PartChanges(before.beside, after.beside, options).result();
  beside.on_device = true;
  if (on_host.rise > 0 && beside.rise > kCollectivesShare * on_host.rise) return beside;
  // A host shows a slow device wherever it next waits for it.
  Attribution on_device = PartChanges(before.device, after.device, options).result();
  on_device.on_device = true;
  const bool device_explains = !before.device.empty() && on_device.rise > on_host.rise / 2;
  return device_explains ? on_device : on_host;
}

}  // namespace stepwatch::detail
