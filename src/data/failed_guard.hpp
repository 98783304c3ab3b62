// Why torch.compile compiled a function again, in plain words.
#pragma once

#include <string>
#include <string_view>

#include "data/program_facts.hpp"

namespace stepwatch::detail {

struct FailedGuard {
  Change change = Change::other;
  std::string what;  // that changed; empty where torch's words are not understood
};

// torch's words can hold the program's values and source text. The result has neither.
FailedGuard read_failed_guard(std::string_view reason);

}  // namespace stepwatch::detail
