// What profilers add to a run file. Readers throw Malformed.
#pragma once

#include <string>
#include <string_view>

#include "data/profile/profiler_log.hpp"
#include "format/encoding/bytes.hpp"

namespace stepwatch::detail {

void write_notes(ByteWriter& out, const ProfileNotes& notes);
ProfileNotes read_notes(ByteReader& in);

std::string encode_declarations(const Declarations& declared);
Declarations decode_declarations(std::string_view payload);

}  // namespace stepwatch::detail
