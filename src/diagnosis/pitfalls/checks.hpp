// One function for each pitfall. It finds nothing without evidence of a cost.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "data/stacks/hotspots.hpp"
#include "diagnosis/diagnosed_process.hpp"

namespace stepwatch::detail {

struct CoreDemand {
  double ranks = 0;
  double threads = 0;
  double workers = 0;

  void add(const CoreDemand& other, double times = 1);
};

class CoreDemands {
 public:
  explicit CoreDemands(DiagnosedProcesses processes);

  // Of it, and of the other ranks that run on the same cores.
  [[nodiscard]] CoreDemand on_cores_of(const DiagnosedProcess& process) const;

 private:
  // By the id of the cores and the rank. With no rank, of them all.
  std::map<std::pair<std::string_view, std::optional<int>>, CoreDemand> sums_;
};

struct CheckedProcess {
  const DiagnosedProcess& process;
  const CoreDemands& demands;
  const Snapshot& snapshot;
  std::span<const Finding> found;  // by the rest of the diagnosis

  // Of the steady steps' time, in the sections with such a name.
  [[nodiscard]] double share_in(const std::function<bool(std::string_view name)>& is_named) const;
  // Absent with fewer than two readings during the steady steps.
  [[nodiscard]] std::optional<double> sensor(Sensor which) const;
  // Of the time from the first step's end. Absent if there is none.
  [[nodiscard]] std::optional<double> share_of_loop(double seconds) const;
};

struct Pitfall {
  Finding finding;
  std::function<bool(const Finding&)> is_same_loss = [](const Finding&) { return false; };
  // Those findings show only a small part of its loss, so it does not take their kind.
  bool replaces_them = false;

  // Adds a line to the frames, and gives `before` and its name for the message. Without a line it
  // does neither.
  std::string name_line(std::string_view before, const UserLine& line, double share = 0);
};

std::optional<Pitfall> find_too_many_threads(const CheckedProcess& checked);
std::optional<Pitfall> find_anomaly_detection(const CheckedProcess& checked);
std::optional<Pitfall> find_growing_graph(const CheckedProcess& checked);
std::optional<Pitfall> find_uncached_generation(const CheckedProcess& checked);
std::optional<Pitfall> find_padded_prompts(const CheckedProcess& checked);
std::optional<Pitfall> find_worker_restarts(const CheckedProcess& checked);
std::optional<Pitfall> find_recompilation(const CheckedProcess& checked);
std::optional<Pitfall> find_unused_tf32(const CheckedProcess& checked);
std::optional<Pitfall> find_blocking_launches(const CheckedProcess& checked);
std::optional<Pitfall> find_unpinned_copies(const CheckedProcess& checked);

// Of that row's kind and cause.
inline bool is_finding(const FindingType& type, const Finding& finding) {
  return is_kind_of(type, finding) && finding.cause == type.cause;
}
// Zero where it has no such figure.
inline double evidence_figure(const Finding& finding, const char* name) {
  const auto figure = finding.evidence.find(name);
  return figure == finding.evidence.end() ? 0 : figure->second;
}
inline bool names_section(const Finding& finding, std::string_view name) {
  return finding.section && std::ranges::count(*finding.section, name) > 0;
}
// Whether the stack has that function of a file whose name ends so.
bool has_call(const StackTable& table, StackId stack, std::string_view function,
              std::string_view file);

}  // namespace stepwatch::detail
