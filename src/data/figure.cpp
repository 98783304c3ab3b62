#include "data/figure.hpp"

#include "base/units.hpp"

namespace stepwatch::detail {

std::string Figure::format(std::optional<double> value, bool unicode) const {
  if (!value) return "";
  if (unit.form == Unit::Form::time) return format_time(Seconds(*value), unicode);
  if (unit.form == Unit::Form::percent) return format_percent(*value);
  if (unit.form == Unit::Form::bytes) return format_bytes(*value);
  return format_number(*value / unit.size);
}

std::string Figure::phrase(double value, bool unicode) const {
  const std::string shown = format(value, unicode);
  return unit.form == Unit::Form::rate ? shown + " " + label : label + (" " + shown);
}

}  // namespace stepwatch::detail
