// The parts of the live view. Each refers to `job`, which must outlive it.
#pragma once

#include <stepwatch/format.hpp>
#include <string_view>

#include "export/top/screen.hpp"
#include "run/live_job.hpp"

namespace stepwatch::detail {

// Which panel a short terminal keeps, the last most of all.
enum PanelUrgency : std::uint8_t {
  kValuesUrgency,
  kNewsUrgency,
  kOpenUrgency,
  kRanksUrgency,
  kSplitUrgency,
  kChartUrgency,
  kTroubleUrgency,
};

std::string_view to_string(ProcessState state) noexcept;

Panel chart_panel(const JobStatus& job, const TableStyle& style);
Panel split_panel(const JobStatus& job, const TableStyle& style);
Panel ranks_panel(const JobStatus& job, const TableStyle& style);
Panel open_panel(const JobStatus& job, const TableStyle& style);
Panel findings_panel(const JobStatus& job, const TableStyle& style);

}  // namespace stepwatch::detail
