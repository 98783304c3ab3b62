// The groups of fields that the JSON of a run and of a profile share.
#pragma once

#include <stepwatch/profile.hpp>
#include <stepwatch/run.hpp>

#include "export/json/json_writer.hpp"

namespace stepwatch::detail {

inline constexpr int kJsonSchema = 1;

void write_totals(JsonWriter& json, const Distribution& timing);
void write_distribution(JsonWriter& json, const Distribution& timing);
void write_calls(JsonWriter& json, const CallStats& stats);
void write_rates(JsonWriter& json, const Rates& rates);
void write_basis(JsonWriter& json, const std::optional<Basis>& basis);
void write_finding(JsonWriter& json, const Finding& finding);
void write_checks(JsonWriter& json, const Verdicts& verdicts);
void write_profile(JsonWriter& json, const ProfileReport& report);

void write_steps(JsonWriter& json, const StepStats& steps);
void write_ranks(JsonWriter& json, const Run& run);
void write_spread(JsonWriter& json, const Run& run, const Path& path);
void write_goodput(JsonWriter& json, const Run& run);

// Null when it is absent.
template <class Value, class Fields>
void write_optional_object(JsonWriter& json, std::string_view key, const Value* value,
                           Fields fields) {
  value != nullptr ? json.key(key).object([&] { fields(*value); }) : json.key(key).null();
}

}  // namespace stepwatch::detail
