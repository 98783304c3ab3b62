// What `stepwatch top` shows, and the panels that it is made of.
#pragma once

#include <stepwatch/format.hpp>
#include <string_view>

#include "export/top/screen.hpp"
#include "run/live_job.hpp"

namespace stepwatch::detail {

// At most `height` lines of at most `style.width` cells, each ending in a newline.
STEPWATCH_API std::string format_live(const LiveJob& job, const TableStyle& style, unsigned height);

// Which panel a short terminal keeps, the last most of all.
enum PanelUrgency : std::uint8_t {
  kValuesUrgency,
  kNewsUrgency,
  kCodeBesideUrgency,
  kOpenUrgency,
  kCodeUrgency,
  kRanksUrgency,
  kSplitUrgency,
  kChartUrgency,
  kLastPlacesUrgency,
  kTroubleUrgency,
};

std::string_view to_string(ProcessState state) noexcept;

// Each refers to `job`, which must outlive it.
Panel chart_panel(const JobStatus& job, const TableStyle& style);
Panel split_panel(const JobStatus& job, const TableStyle& style);
Panel ranks_panel(const JobStatus& job, const TableStyle& style);
Panel open_panel(const JobStatus& job, const TableStyle& style);
std::vector<Panel> code_panels(const JobStatus& job, const TableStyle& style);

}  // namespace stepwatch::detail
