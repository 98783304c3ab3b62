// Figures as people read them, whatever the locale.
#pragma once

#include <stepwatch/detail/api.h>

#include <cstdint>
#include <stepwatch/seconds.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace stepwatch::detail {

// Three digits in the unit that suits: "850 ns", "12.3 ms", "1.50 s", "25.0 min", "3.20 h".
STEPWATCH_API std::string format_time(Seconds time, bool unicode = false);
// "1,234,567"
std::string format_count(std::uint64_t count);
// "0.00123", "12.5", "40,500", "3.1e+18"
std::string format_number(double value);
// "42.5%" for 0.425
STEPWATCH_API std::string format_percent(double fraction);
// "42%" for 0.42
std::string whole_percent(double fraction);
// "2.5 times"
std::string format_factor(double factor);
// "512 MiB", "1.50 GiB"
std::string format_bytes(double bytes);
// "a, b and c"
std::string listed(const std::vector<std::string>& items, const char* before_last = " and ");
// "rank 3", "ranks 0-2 and 7"; long lists are cut short.
std::string name_ranks(std::vector<int> ranks);
std::string capitalised(std::string text);
// "1 call", "2 calls"
STEPWATCH_API std::string counted(std::uint64_t count, std::string_view noun);

}  // namespace stepwatch::detail
