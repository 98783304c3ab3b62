#include "operators/running_profiler.hpp"

#include <map>
#include <utility>

#include "data/operators/operator_sums.hpp"
#include "operators/sum_operators.hpp"

namespace stepwatch::detail {
namespace {

using OperatorsByName = std::map<std::string_view, OperatorStats*>;

bool is_driver_call(const RunningProfilerEvent& event) {
  return event.linked_id != 0 || (event.name.find("::") == std::string_view::npos &&
                                  (event.name.starts_with("cu") || event.name.starts_with("hip")));
}

const char* category_of(const RunningProfilerEvent& event) {
  if (!event.on_device) return is_driver_call(event) ? "cuda_runtime" : "cpu_op";
  if (event.name.starts_with("Memcpy")) return "gpu_memcpy";
  return event.name.starts_with("Memset") ? "gpu_memset" : "kernel";
}

// Each kernel's time goes to the outermost product round its launch.
void time_products_on_device(const ProfilerEvents& events, const OperatorsByName& operators) {
  for (const DeviceEvent& event : events.device_events()) {
    ProductStats* outermost = nullptr;
    for (std::uint32_t place = event.caller; place != kNoEvent;) {
      const OperatorCall& call = events.threads()[event.thread].operators[place];
      if (const auto own = operators.find(events.names()[call.name]); own != operators.end()) {
        std::optional<ProductStats>& product = own->second->product;
        if (product) outermost = &*product;
      }
      place = call.parent;
    }
    if (outermost != nullptr) outermost->time += event.time();
  }
}

}  // namespace

void RunningProfilerEvents::add(const RunningProfilerEvent& event) {
  const std::string place = std::to_string(event.place);
  ProfilerEvent own{.category = category_of(event),
                    .name = event.name,
                    .process = event.on_device ? "device" : "host",
                    .thread = place,
                    .start_ns = event.start_ns,
                    .ns = event.ns,
                    .external_id = event.id};
  if (event.on_device || is_driver_call(event)) {
    own.correlation = event.id;
    own.external_id = event.linked_id != 0 ? std::optional(event.linked_id) : std::nullopt;
  }
  if (event.on_device) {
    own.device = event.device;
    own.stream = event.place;
  }
  events_.add(own);
}

OperatorProfile RunningProfilerEvents::with_kernels(OperatorProfile host) {
  OperatorProfile traced = sum_operators(events_);
  if (!traced.device) {
    host.note =
        "torch's profiler saw no kernel, which happens when CUPTI is missing or another tool is "
        "using it.";
    return host;
  }
  OperatorsByName operators;
  for (OperatorStats& each : host.operators) {
    operators[each.name] = &each;
    if (each.product) each.product->time = {};
  }
  for (OperatorStats& each : traced.operators) {
    const auto own = operators.find(each.name);
    if (own == operators.end()) continue;
    own->second->device = each.device;
    own->second->kernels = std::move(each.kernels);
  }
  time_products_on_device(events_, operators);
  for (OperatorStats& each : host.operators) {
    if (each.product && each.product->time <= Seconds{}) each.product.reset();
  }
  host.kernels = std::move(traced.kernels);
  host.device = std::move(traced.device);
  host.device->name = device_name_;
  host.note =
      "The profiler slows each launch, so the device was idle for longer than in other steps.";
  put_in_order(host);
  return host;
}

}  // namespace stepwatch::detail
