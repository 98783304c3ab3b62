#include <array>
#include <stdexcept>
#include <stepwatch/snapshot.hpp>
#include <string_view>

#include "base/text.hpp"

namespace stepwatch {
namespace {

struct Spelling {
  std::string_view hit;
  std::string_view miss;
};

constexpr std::array<Spelling, 2> kSpellings{{{"hit", "miss"}, {"hits", "misses"}}};

// "cache_" for "cache_hit"; nothing for "cachehit".
std::optional<std::string> stem_before(const std::string& name, std::string_view word) {
  if (!name.ends_with(word)) return std::nullopt;
  std::string stem = name.substr(0, name.size() - word.size());
  const bool whole_word =
      stem.empty() || std::string_view("_-./: ").find(stem.back()) != std::string_view::npos;
  return whole_word ? std::optional(stem) : std::nullopt;
}

}  // namespace

const SectionStats* Snapshot::find(const Path& path) const {
  const auto found = sections.find(path);
  return found == sections.end() ? nullptr : &found->second;
}

const SectionStats& Snapshot::at(const Path& path) const {
  if (const SectionStats* stats = find(path)) return *stats;
  throw std::out_of_range("no call of the section \"" + detail::printable(path) +
                          "\" has finished");
}

std::map<std::string, double> Snapshot::rates() const {
  std::map<std::string, double> found;
  for (const auto& [name, hits] : counters) {
    for (const Spelling& spelling : kSpellings) {
      const auto stem = stem_before(name, spelling.hit);
      if (!stem) continue;
      const auto misses = counters.find(*stem + std::string(spelling.miss));
      if (misses == counters.end()) continue;
      const double tries = hits.value() + misses->second.value();
      if (tries > 0) found[*stem + "hit_rate"] = hits.value() / tries;
    }
  }
  return found;
}

}  // namespace stepwatch
