#include "format/chunks/profile_payloads.hpp"

#include <cmath>

#include "base/text.hpp"
#include "data/threshold_fields.hpp"
#include "format/encoding/values.hpp"

namespace stepwatch::detail {
namespace {

void write_optional_real(ByteWriter& out, std::optional<double> value) {
  out.number(value ? 1 : 0);
  if (value) out.real(*value);
}

std::optional<double> read_optional_real(ByteReader& in) {
  if (in.number() == 0) return std::nullopt;
  const double value = in.real();
  if (!std::isfinite(value)) throw Malformed("a profiler's figure is not a number");
  return value;
}

void write_thresholds(ByteWriter& out, const std::optional<Thresholds>& thresholds) {
  out.number(thresholds ? kThresholdFields.size() : 0);
  if (!thresholds) return;
  for (const ThresholdField& field : kThresholdFields) out.real((*thresholds).*field.member);
}

std::optional<Thresholds> read_thresholds(ByteReader& in) {
  const std::size_t count = in.length();
  Thresholds thresholds;
  for (std::size_t at = 0; at < count; ++at) {
    const double value = in.real();
    if (at < kThresholdFields.size()) thresholds.*kThresholdFields[at].member = value;
  }
  return count > 0 ? std::optional(thresholds) : std::nullopt;
}

}  // namespace

void write_notes(ByteWriter& out, const ProfileNotes& notes) {
  write_optional_real(out, notes.tokens);
  for (const Work& work : notes.passes) write_work(out, work);
  out.number(notes.unbalanced.size());
  for (const auto& [name, imbalance] : notes.unbalanced) {
    out.text(name);
    out.number(imbalance.stops);
    out.number(imbalance.starts);
  }
  out.number(notes.dropped);
  out.number(notes.own_cost_ns);
}

ProfileNotes read_notes(ByteReader& in) {
  ProfileNotes notes;
  notes.tokens = read_optional_real(in);
  for (Work& work : notes.passes) work = read_work(in);
  for (std::size_t left = in.length(); left > 0; --left) {
    Imbalance& imbalance = notes.unbalanced[read_name(in)];
    imbalance = {.stops = in.number(), .starts = in.number()};
  }
  notes.dropped = in.number();
  notes.own_cost_ns = in.number();
  return notes;
}

std::string encode_declarations(const Declarations& declared) {
  ByteWriter out;
  out.number(declared.roles.size());
  for (const auto& [name, role] : declared.roles) {
    out.text(name);
    out.number(static_cast<std::uint64_t>(role));
  }
  write_optional(out, declared.layers);
  write_optional_real(out, declared.call_cost_s);
  write_thresholds(out, declared.of_profile);
  write_thresholds(out, declared.of_recorder);
  const FlopsNote note = declared.flops_note.value_or(FlopsNote());
  out.text(note.text);
  out.number(note.partial ? 1 : 0);
  return out.bytes();
}

Declarations decode_declarations(std::string_view payload) {
  ByteReader in(payload);
  Declarations declared;
  for (std::size_t left = in.length(); left > 0; --left) {
    Role& role = declared.roles[read_name(in)];
    const std::uint64_t stored = in.number();
    if (stored <= static_cast<std::uint64_t>(Role::matmul)) role = static_cast<Role>(stored);
  }
  declared.layers = read_optional(in, "the number of layers");
  declared.call_cost_s = read_optional_real(in);
  declared.of_profile = read_thresholds(in);
  declared.of_recorder = read_thresholds(in);
  if (in.at_end()) return declared;
  declared.flops_note = {.text = repair_utf8(in.text()), .partial = in.number() != 0};
  return declared;
}

}  // namespace stepwatch::detail
