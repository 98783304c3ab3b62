// A recorder's settings, from keyword arguments.

#include <stepwatch/settings.hpp>

#include "bindings.hpp"

namespace stepwatch::python {
namespace {

class SettingsReader {
 public:
  explicit SettingsReader(const nb::dict& given) : given_(given) {}

  template <class Value>
  void read(const char* name, std::optional<Value>& into, const char* expected) const {
    const nb::object value = given_.get(name, nb::none());
    if (value.is_none()) return;
    try {
      into = nb::cast<Value>(value);
    } catch (const nb::cast_error&) {
      throw nb::type_error(
          (std::string(name) + " must be " + expected + ", not " + nb::repr(value).c_str())
              .c_str());
    }
  }
  void read(const char* name, std::optional<double>& into) const { read(name, into, "a number"); }
  void read(const char* name, std::optional<std::int64_t>& into) const {
    read(name, into, "an int");
  }
  void read(const char* name, std::optional<std::string>& into) const { read(name, into, "a str"); }

 private:
  const nb::dict& given_;
};

}  // namespace

Settings read_settings(const nb::dict& given) {
  const SettingsReader reader(given);
  Settings changes;
  std::optional<std::string> attention;
  reader.read("model", changes.model, "a Model");
  reader.read("flops_per_token", changes.flops_per_token);
  reader.read("flops_per_step", changes.flops_per_step);
  reader.read("attention", attention);
  reader.read("seq_len", changes.seq_len);
  reader.read("convention", changes.convention);
  reader.read("device", changes.device);
  reader.read("dtype", changes.dtype);
  reader.read("peak_flops", changes.peak_flops);
  reader.read("peak_bandwidth", changes.peak_bandwidth);
  reader.read("devices", changes.devices);
  reader.read("model_parallel", changes.model_parallel);
  reader.read("window", changes.window);
  reader.read("warmup", changes.warmup);
  reader.read("thresholds", changes.thresholds, "a Thresholds");
  reader.read("stall_after_s", changes.stall_after, "a number");
  if (attention) changes.attention = parse_attention(*attention);
  return changes;
}

}  // namespace stepwatch::python
