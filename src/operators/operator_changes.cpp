#include "operators/operator_changes.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <map>
#include <string_view>

#include "base/lists.hpp"
#include "base/sums.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "data/operators/kernel_names.hpp"

namespace stepwatch::detail {
namespace {

using Cause = OperatorChange::Cause;

bool has_any_word(std::string_view name, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(
      words, [&](std::string_view word) { return name.find(word) != std::string_view::npos; });
}

bool only_waits(std::string_view name) {
  return has_any_word(name,
                      {"c10d", "gloo:", "nccl:", "record_param_comms", "_local_scalar_dense"});
}

bool is_fused_attention(std::string_view name) {
  return has_any_word(name, {"flash_attention", "flash_attn", "FlashAttn", "efficient_attention",
                             "cudnn_attention", "fused_attention", "_native_multi_head_attention",
                             "_transformer_encoder_layer_fwd"}) &&
         !has_any_word(name, {"backward", "Backward"});
}

std::string shapes_only_in(const OperatorStats& one, const OperatorStats& other) {
  const auto own = std::ranges::find_if(one.shapes, [&](const ShapeStats& each) {
    return std::ranges::count(other.shapes, each.shapes, &ShapeStats::shapes) == 0;
  });
  return own == one.shapes.end() ? "" : own->shapes;
}

std::optional<double> work_ratio_of(const OperatorStats& before, const OperatorStats& after) {
  // What torch.compile's regions take, mostly weights or nothing, does not show their work.
  if (has_any_word(after.name, {"CompiledFunction", "Torch-Compiled", "CompiledFxGraph"}))
    return std::nullopt;
  const auto calls = static_cast<double>(after.count) / static_cast<double>(before.count);
  std::optional<double> all = ratio(after.elements, before.elements);
  if (before.product && after.product && before.product->flops > 0)
    all = after.product->flops / before.product->flops;
  if (!all && before.elements && after.elements) return 1;  // it takes no tensor
  return all > 0 ? std::optional(all.value_or(0) / calls) : std::nullopt;
}

// Time is calls, times the work of a call, times the time for that work. Counts are exact and times
// are not, so a quarter of the change is enough to make the counts its cause.
Cause cause_of(const OperatorChange& change) {
  if (change.calls.before == 0) return Cause::added;
  if (change.calls.after == 0) return Cause::removed;
  constexpr double kLeastChange = 0.02;
  const double direction = change.rise() < 0 ? -1 : 1;
  const double time = std::log((change.seconds.after + 1e-9) / (change.seconds.before + 1e-9));
  const double calls = direction * std::log(change.calls.after / change.calls.before);
  const double work = direction * std::log(change.work_ratio.value_or(1));
  if (calls + std::max(work, 0.0) >= std::max(direction * time / 4, kLeastChange) &&
      (calls > kLeastChange || work > kLeastChange))
    return calls >= work ? Cause::calls : Cause::shapes;
  // A lookup's elements are mostly those of its table, however much it looks up.
  if (has_any_word(change.name, {"embedding", "index", "gather"}) && !change.shapes.after.empty())
    return Cause::shapes;
  return change.work_ratio ? Cause::speed : Cause::time;
}

void compare_calls(OperatorChange& change, const OperatorStats& before,
                   const OperatorStats& after) {
  change.work_ratio = work_ratio_of(before, after);
  change.shapes = {shapes_only_in(before, after), shapes_only_in(after, before)};
  if (before.product && after.product && before.product->dtype != after.product->dtype)
    change.dtypes = {before.product->dtype, after.product->dtype};
  if (before.kernels.empty() || after.kernels.empty()) return;
  const std::string& longest = after.kernels.front().name;
  if (std::ranges::count(before.kernels, longest, &KernelStats::name) == 0)
    change.kernels = {before.kernels.front().name, longest};
}

std::optional<BeforeAndAfter<std::string>> find_fallback(const std::vector<OperatorChange>& all) {
  constexpr double kFewestCalls = 0.15;  // a step; it may have begun in the profile's last step
  double fused_calls_lost = 0;
  const OperatorChange* fused = nullptr;
  for (const OperatorChange& each : all) {
    if (!is_fused_attention(each.name)) continue;
    fused_calls_lost += each.calls.before - each.calls.after;
    if (each.calls.after < each.calls.before) fused = &each;
  }
  if (fused == nullptr || fused_calls_lost < kFewestCalls) return std::nullopt;
  for (const char* name : {"aten::_scaled_dot_product_attention_math", "aten::softmax"}) {
    const auto unfused = std::ranges::find(all, name, &OperatorChange::name);
    if (unfused != all.end() && unfused->calls.after - unfused->calls.before >= kFewestCalls)
      return BeforeAndAfter<std::string>{fused->name, name};
  }
  return std::nullopt;
}

bool are_slower_alike(const OperatorChanges& all) {
  constexpr std::size_t kFewest = 4;
  std::vector<double> rises;
  for (const OperatorChange& each : all.changes) {
    if (each.seconds.before > all.seconds.before / 100)
      rises.push_back(each.cause == Cause::speed ? each.rise() / each.seconds.before : 0);
  }
  if (rises.size() < kFewest || all.rise() <= 0 || all.changes.front().cause != Cause::speed)
    return false;
  std::ranges::sort(rises);
  return rises[rises.size() / 3] >= all.rise() / all.seconds.before / 2;
}

std::string times_called(const BeforeAndAfter<double>& calls) {
  return format_number(calls.after) + (calls.after == 1 ? " time" : " times") + " against " +
         format_number(calls.before);
}

std::string explain_shapes(const OperatorChange& change) {
  const auto& [before, after] = change.shapes;
  std::string text = change.rise() < 0 ? "its shapes are smaller" : "its shapes are larger";
  if (!after.empty())
    text +=
        ", such as " + printable(after) + (before.empty() ? "" : " against " + printable(before));
  if (std::abs(change.calls.after - change.calls.before) > change.calls.before / 20)
    text += ", and it is called " + times_called(change.calls);
  return text;
}

std::string explain_speed(const OperatorChange& change) {
  const std::string how = change.rise() < 0 ? "faster" : "more slowly";
  std::string text = change.cause == Cause::speed
                         ? "it does the same work " + how
                         : "it is called about as often, and its shapes were not recorded";
  if (!change.dtypes.before.empty() && !change.dtypes.after.empty())
    text +=
        ", in " + printable(change.dtypes.after) + " against " + printable(change.dtypes.before);
  const std::string& kernel = change.kernels.after;
  if (kernel.empty()) return text;
  return text + ", with another kernel, " + quoted_name(plain_kernel_name(kernel));
}

}  // namespace

OperatorChanges operator_changes(const OperatorProfile& before, const OperatorProfile& after,
                                 bool on_device) {
  std::map<std::string_view, BeforeAndAfter<const OperatorStats*>> by_name;
  for (const OperatorStats& each : before.operators) by_name[each.name].before = &each;
  for (const OperatorStats& each : after.operators) by_name[each.name].after = &each;
  const auto take = [&](const OperatorStats* each, const OperatorProfile& profile, double& seconds,
                        double& calls) {
    if (each == nullptr) return;
    const auto steps = static_cast<double>(std::max<std::uint64_t>(profile.steps, 1));
    seconds = (on_device ? each->device : each->self).count() / steps;
    calls = static_cast<double>(each->count) / steps;
  };
  OperatorChanges all{.on_device = on_device, .changes = {}};
  for (const auto& [name, sides] : by_name) {
    if (only_waits(name)) continue;
    OperatorChange change{.name = std::string(name)};
    take(sides.before, before, change.seconds.before, change.calls.before);
    take(sides.after, after, change.seconds.after, change.calls.after);
    if (change.calls.before > 0 && change.calls.after > 0)
      compare_calls(change, *sides.before, *sides.after);
    change.cause = cause_of(change);
    all.seconds.before += change.seconds.before;
    all.seconds.after += change.seconds.after;
    all.changes.push_back(std::move(change));
  }
  std::ranges::stable_sort(all.changes, std::greater(), &OperatorChange::rise);
  all.attention_fallback = find_fallback(all.changes);
  all.are_all_slower = are_slower_alike(all);
  return all;
}

const char* to_string(OperatorChange::Cause cause) {
  constexpr std::array kNames{"added", "removed", "calls", "shapes", "speed", "time"};
  return kNames.at(static_cast<std::size_t>(cause));
}

std::string explain(const OperatorChange& change) {
  if (change.cause == Cause::added) return "it is called " + times_called(change.calls);
  if (change.cause == Cause::removed) return "it is not called";
  if (change.cause == Cause::shapes) return explain_shapes(change);
  if (change.cause != Cause::calls) return explain_speed(change);
  return std::string("it is called ") + (change.rise() < 0 ? "less" : "more") + " often, " +
         times_called(change.calls);
}

std::string describe_fallback(const OperatorChanges& changes) {
  if (!changes.attention_fallback) return "";
  const auto& [fused, unfused] = *changes.attention_fallback;
  return "Attention has fallen back from the fused " + quoted_name(fused) + " to " +
         (unfused == "aten::softmax" ? "separate matrix multiplications and " : "") + "`" +
         unfused + "`.";
}

}  // namespace stepwatch::detail
