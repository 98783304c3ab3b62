// PROC: which process, of which run, a file is from.
#pragma once

#include <cstdint>
#include <stepwatch/run.hpp>
#include <string>
#include <string_view>

namespace stepwatch::detail {

struct Identity {
  std::string run_id;
  Process process;             // the fields known at the start
  std::uint64_t start_ns = 0;  // the recorder's clock at `process.started_unix_s`
};

std::string encode_identity(const Identity& identity);
// Throws Malformed.
Identity decode_identity(std::string_view payload);

}  // namespace stepwatch::detail
