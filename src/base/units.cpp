#include "base/units.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

namespace stepwatch::detail {
namespace {

std::string digits(double value, std::chars_format format, int precision) {
  std::array<char, 400> text{};
  return {text.data(), std::to_chars(text.begin(), text.end(), value, format, precision).ptr};
}

std::string fixed(double value, int decimals) {
  return digits(value, std::chars_format::fixed, decimals);
}

std::string three_digits(double value) {
  if (value < 9.995) return fixed(value, 2);
  return fixed(value, value < 99.95 ? 1 : 0);
}

}  // namespace

std::string format_time(Seconds time, bool unicode) {
  const std::string sign = time.count() < 0 ? "-" : "";
  const double seconds = std::abs(time.count());
  if (seconds < 999.5e-9) return sign + fixed(seconds * 1e9, 0) + " ns";
  if (seconds < 999.5e-6) return sign + three_digits(seconds * 1e6) + (unicode ? " µs" : " us");
  if (seconds < 999.5e-3) return sign + three_digits(seconds * 1e3) + " ms";
  if (seconds < 600) return sign + three_digits(seconds) + " s";
  if (seconds < 7200) return sign + three_digits(seconds / 60) + " min";
  return sign + three_digits(seconds / 3600) + " h";
}

std::string format_count(std::uint64_t count) {
  std::string text = std::to_string(count);
  for (std::size_t at = text.size(); at > 3; at -= 3) text.insert(at - 3, 1, ',');
  return text;
}

std::string format_number(double value) {
  const double size = std::abs(value);
  if (size >= 1000 && size < 1e15) {
    return (value < 0 ? "-" : "") + format_count(static_cast<std::uint64_t>(std::llround(size)));
  }
  return digits(value, std::chars_format::general, 4);
}

std::string format_percent(double fraction) { return fixed(fraction * 100, 1) + "%"; }

std::string whole_percent(double fraction) { return fixed(fraction * 100, 0) + "%"; }

std::string format_factor(double factor) { return fixed(factor, factor < 10 ? 1 : 0) + " times"; }

std::string format_bytes(double bytes) {
  const double mebibytes = bytes / (1U << 20U);
  return mebibytes < 1000 ? three_digits(mebibytes) + " MiB"
                          : three_digits(mebibytes / 1024) + " GiB";
}

std::string listed(const std::vector<std::string>& items, const char* before_last) {
  std::string text;
  for (const std::string& item : items) {
    if (!text.empty()) text += &item == &items.back() ? before_last : ", ";
    text += item;
  }
  return text;
}

std::string name_ranks(std::vector<int> ranks) {
  constexpr std::size_t kMostRanges = 8;
  std::ranges::sort(ranks);
  std::vector<std::string> ranges;
  std::size_t at = 0;
  while (at < ranks.size() && ranges.size() < kMostRanges) {
    std::size_t last = at;
    while (last + 1 < ranks.size() && ranks[last + 1] - ranks[last] == 1) ++last;
    if (last < at + 2) last = at;
    ranges.push_back(std::to_string(ranks[at]) +
                     (last > at ? "-" + std::to_string(ranks[last]) : ""));
    at = last + 1;
  }
  if (at < ranks.size()) ranges.push_back(format_count(ranks.size() - at) + " more");
  return (ranks.size() == 1 ? "rank " : "ranks ") + listed(ranges);
}

std::string capitalised(std::string text) {
  if (!text.empty() && text[0] >= 'a' && text[0] <= 'z')
    text[0] = static_cast<char>(text[0] - 'a' + 'A');
  return text;
}

std::string counted(std::uint64_t count, std::string_view noun) {
  const char* plural = noun.ends_with('s') ? "es" : "s";
  return format_count(count).append(" ").append(noun).append(count == 1 ? "" : plural);
}

}  // namespace stepwatch::detail
