// What `stepwatch top` shows.
#pragma once

#include <stepwatch/detail/api.h>

#include <stepwatch/format.hpp>
#include <string>

#include "run/live_job.hpp"

namespace stepwatch::detail {

// At most `height` lines of at most `style.width` cells, each ending in a newline.
STEPWATCH_API std::string format_live(const LiveJob& job, const TableStyle& style, unsigned height);

}  // namespace stepwatch::detail
