// Which incidents are printed while the job runs. The others wait for the report.
#pragma once

#include "diagnosis/explain/explanations.hpp"

namespace stepwatch::detail {

bool is_worth_interrupting(const ExplainedSlowdown& slowdown);
bool is_worth_interrupting(const ExplainedSpikes& spikes);

}  // namespace stepwatch::detail
