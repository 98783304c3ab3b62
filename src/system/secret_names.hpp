// Which options and variables hold a secret.
#pragma once

#include <string_view>

namespace stepwatch::detail {

// True of "--hf_token", "WANDB_API_KEY" and "dbPassword"; not of "--max-tokens" or "--eos_token".
bool names_a_secret(std::string_view name);

}  // namespace stepwatch::detail
