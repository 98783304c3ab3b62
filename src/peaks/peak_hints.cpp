// Why a device has no peak, and what its user can do about it.
#include <algorithm>

#include "base/lists.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "peaks/peak_lookup.hpp"

namespace stepwatch::detail {
namespace {

std::string choice_of_rows(const DeviceRows& rows) {
  return listed(to_vector(rows, [](const DeviceRow* row) { return std::string(row->name); }),
                " or ");
}

// "bf16 rate or bandwidth"
std::string missing_figures(const std::string& dtype, bool rate, bool bandwidth) {
  if (!rate) return "bandwidth";
  return dtype + (bandwidth ? " rate or bandwidth" : " rate");
}

std::string cause_of_no_peak(const NamedDevice& device, const std::string& dtype, bool rate,
                             bool bandwidth) {
  const std::string name = printable(device.name, true);
  const std::string missing = missing_figures(dtype, rate, bandwidth);
  if (device.kind == NamedDevice::Kind::cpu) {
    const bool other_units = rate && dtype != "fp32";
    return "No " + missing + " has been measured for " + name +
           (other_units ? "; a CPU can exceed its fp32 rate in " + dtype + "." : ".");
  }
  if (device.kind == NamedDevice::Kind::absent_gpu) {
    return "No GPU was found for \"" + name + "\" without starting a driver.";
  }
  if (device.rows.empty() && name.find(" or ") != std::string::npos) {
    return "The GPUs differ, and it is not known which is used: " + name + ".";
  }
  if (device.rows.empty() && names_a_mig_slice(device.name)) {
    return "\"" + name + "\" is a MIG slice, which has only a part of its GPU's peak.";
  }
  if (device.rows.empty()) return "\"" + name + "\" is not in the table of devices.";

  const std::size_t column = peak_column(dtype).value_or(0);
  const bool some_have_it = std::ranges::any_of(device.rows, [&](const DeviceRow* row) {
    return (rate && row->flops.at(column)) || (!rate && row->bandwidth);
  });
  if (some_have_it) {
    return "\"" + name + "\" is ambiguous: name one of " + choice_of_rows(device.rows) +
           ", which differ in " + missing_figures(dtype, rate, false) + ".";
  }
  if (rate && bandwidth && device.rows.size() > 1) {
    return cause_of_no_peak(device, dtype, true, false) + " " +
           cause_of_no_peak(device, dtype, false, true);
  }
  std::string cause = "The table has no " + missing + " for " + name;
  if (const DeviceRows kin = rows_shortened_to(device.name);
      device.rows.front()->model.empty() && !kin.empty()) {
    cause += ", which is ambiguous as a short form of " + choice_of_rows(kin);
  }
  return cause + ".";
}

std::string remedies_for_no_peak(const NamedDevice& device, const Peak& peak) {
  std::string arguments;
  std::string variables;
  if (!peak.flops) {
    arguments = "peak_flops=...";
    variables = kPeakRateVariable;
  }
  if (!peak.bandwidth) {
    arguments += peak.flops ? "peak_bandwidth=..." : ", peak_bandwidth=...";
    variables += std::string(peak.flops ? "" : " and ") + kPeakBandwidthVariable;
  }
  const std::string supply = "sw.configure(" + arguments + ") or set " + variables + ".";
  const bool is_cpu = device.kind == NamedDevice::Kind::cpu;
  const bool measurable = peak.flops || (peak_column(peak.dtype) && peak.dtype != "fp8" &&
                                         (!is_cpu || peak.dtype != "tf32"));
  if (!measurable) return "Call " + supply;
  // Unless it is asked, `doctor` measures only fp32 on a CPU, and no GPU that the table covers.
  const bool by_default = is_cpu ? peak.dtype == "fp32" : device.rows.empty();
  const std::string option = peak.flops || by_default ? "" : " --dtype " + peak.dtype;
  return "Run `stepwatch doctor --measure" + option + "`, call " + supply;
}

}  // namespace

std::string peak_hint(const NamedDevice& device, const Peak& peak) {
  if (peak.flops && peak.bandwidth) return {};
  std::string hint;
  const bool no_such_dtype = !peak.flops && !peak_column(peak.dtype);
  if (no_such_dtype) {
    hint = "There are peaks for bf16, fp16, fp8, tf32 and fp32, and none for the dtype \"" +
           printable(peak.dtype, true) + "\". ";
  }
  const bool lacks_rate = !peak.flops && !no_such_dtype;
  if (lacks_rate || !peak.bandwidth) {
    hint += cause_of_no_peak(device, peak.dtype, lacks_rate, !peak.bandwidth) + " ";
  }
  return hint + remedies_for_no_peak(device, peak);
}

}  // namespace stepwatch::detail
