// A run's findings as text: what to fix, numbered, and then what else there is to know.
#include <algorithm>
#include <functional>

#include "base/lists.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "data/finding_catalogue.hpp"
#include "diagnosis/slow_requests.hpp"
#include "export/text/report_parts.hpp"

namespace stepwatch::detail {
namespace {

constexpr std::size_t kMostFixesAbove = 5;
constexpr std::size_t kMostWarningsAbove = 2;
constexpr std::size_t kMostFindingsBelow = 8;
// From which even a one-off is among the things to fix.
constexpr double kLargeGain = 0.1;

// A finding, and the later episodes that have the same cure.
struct Fix {
  Finding finding;
  double gain = 0;
  std::vector<std::uint64_t> other_onsets{};
};

bool is_episode(const Finding& finding) {
  return finding.severity != Severity::error &&
         (is_kind_of(kFindings.sudden_slowdown, finding) || is_kind_of(kFindings.stall, finding));
}

bool is_repeat(const Finding& one, const Finding& other) {
  const auto code = [](const Finding& each) {
    return each.frames.empty() ? "" : each.frames.front().function;
  };
  return is_episode(one) && is_episode(other) && one.kind == other.kind &&
         one.section == other.section && one.rank == other.rank && one.advice == other.advice &&
         code(one) == code(other);
}

bool is_of_straggler(const Finding& straggler, const Finding& incident) {
  const bool are_its_pauses = straggler.ranks.empty() && straggler.section &&
                              is_kind_of(kFindings.periodic_spikes, incident);
  return is_kind_of(kFindings.straggler, straggler) &&
         (are_its_pauses || share_a_rank(incident, straggler)) &&
         straggler.section == incident.section &&
         (is_kind_of(kFindings.sudden_slowdown, incident) ||
          is_kind_of(kFindings.periodic_spikes, incident));
}

// The findings of a run, by where they are shown.
struct SortedFindings {
  SortedFindings(const Run& run, const TableStyle& style) {
    for (Finding& finding : findings(run)) {
      const bool is_diagnosis =
          std::ranges::count(run.diagnoses, finding.message, &Finding::message) > 0;
      const bool is_info = finding.severity == Severity::info;
      if (!is_diagnosis) {
        auto& trouble = finding.severity == Severity::error ? errors : warnings;
        (is_info ? notes : trouble).push_back(std::move(finding));
      } else if (is_kind_of(kFindings.all_clear, finding) ||
                 is_kind_of(kFindings.low_goodput, finding) ||
                 is_kind_of(kFindings.launches_or_wait, finding)) {
        verdicts.push_back(std::move(finding));
      } else if (is_info && gain_of(finding) < kLargeGain) {
        notes.push_back(std::move(finding));
      } else {
        add_fix(std::move(finding), style);
      }
    }
    if (!style.all) join_stragglers();
    // Even a mild one withholds the all-clear, and is then the answer.
    if (const auto tail = std::ranges::find_if(notes, is_slow_tail);
        fixes.empty() && verdicts.empty() && tail != notes.end()) {
      verdicts.push_back(std::move(*tail));
      notes.erase(tail);
    }
    std::ranges::stable_sort(fixes, std::greater(), [](const Fix& fix) {
      return std::pair(fix.finding.severity == Severity::error, fix.gain);
    });
  }

  void add_fix(Finding finding, const TableStyle& style) {
    const auto earlier = std::ranges::find_if(
        fixes, [&](const Fix& fix) { return is_repeat(fix.finding, finding); });
    const double gain = gain_of(finding);
    if (style.all || earlier == fixes.end()) {
      fixes.push_back({.finding = std::move(finding), .gain = gain});
      return;
    }
    earlier->gain = std::min(earlier->gain + gain, 1.0);
    earlier->other_onsets.push_back(finding.onset_step.value_or(0));
    std::ranges::sort(earlier->other_onsets);
  }

  // A rank that slowed is also the one that the others wait for.
  void join_stragglers() {
    for (auto incident = fixes.begin(); incident != fixes.end();) {
      const auto straggler = std::ranges::find_if(
          fixes, [&](const Fix& fix) { return is_of_straggler(fix.finding, incident->finding); });
      if (straggler == fixes.end()) {
        ++incident;
        continue;
      }
      straggler->finding.message += " " + incident->finding.message;
      straggler->gain = std::max(straggler->gain, incident->gain);
      incident = fixes.erase(incident);
    }
  }

  std::vector<Finding> errors;  // these two are about the measurement and its files
  std::vector<Finding> warnings;
  std::vector<Fix> fixes;
  std::vector<Finding> verdicts;
  std::vector<Finding> notes;
};

std::string message_of(const Fix& fix) {
  std::string message = fix.finding.message;
  if (!fix.other_onsets.empty()) {
    const std::vector<std::string> steps = to_vector(fix.other_onsets, format_count);
    message += (steps.size() == 1 ? " It also happened at step " : " It also happened at steps ") +
               listed(steps) + ".";
  }
  // The other kinds say what they cost.
  if (is_episode(fix.finding) && fix.gain > 0)
    message += " In total, that cost " + format_percent(fix.gain) + " of the loop's time.";
  return message;
}

std::string numbered(const Fix& fix, std::size_t number, const TableStyle& style) {
  const bool is_error = fix.finding.severity == Severity::error;
  const std::string mark = std::to_string(number) + ".";
  const std::string label = mark + (is_error ? " error:" : "");
  const auto lines = [&](const std::string& start, const std::string& text) {
    return wrapped(start + " " + printable(text, !style.unicode), style.width, mark.size() + 1)
        .substr(start.size());
  };
  std::string text =
      inked(label, is_error ? Ink::error : Ink::warning, style) + lines(label, message_of(fix));
  if (!fix.finding.advice.empty())
    text += std::string(mark.size(), ' ') + lines(mark, fix.finding.advice);
  return text;
}

std::size_t count_lines(std::string_view text) {
  return static_cast<std::size_t>(std::ranges::count(text, '\n'));
}

// Moves all but the first `most` to the front of `rest`.
void keep_first(std::vector<Finding>& found, std::size_t most, std::vector<Finding>& rest) {
  if (found.size() <= most) return;
  rest.insert(rest.begin(), found.begin() + static_cast<std::ptrdiff_t>(most), found.end());
  found.resize(most);
}

}  // namespace

Answer format_answer(const Run& run, std::size_t rows, const TableStyle& style) {
  SortedFindings found(run, style);
  if (!style.all) {
    keep_first(found.warnings, kMostWarningsAbove, found.notes);
    keep_first(found.errors, kMostWarningsAbove, found.notes);
  }
  std::string after_fixes;
  for (const Finding& verdict : found.verdicts) {
    for (const std::string& paragraph : paragraphs_of(verdict))
      after_fixes += "\n" + wrapped(printable(paragraph, !style.unicode), style.width, 0);
  }
  after_fixes += format_findings(found.warnings, style);

  Answer answer{.above = format_findings(found.errors, style), .below = ""};
  std::size_t above = 0;
  std::size_t below = 0;
  for (const Fix& fix : found.fixes) {
    const std::string lines = numbered(fix, above + below + 1, style);
    if (above == 0)
      answer.above += "\n" + inked("What to fix, largest gain first", Ink::bold, style) + "\n";
    // One line is kept for saying that there are more.
    const bool fits =
        below == 0 && above < kMostFixesAbove &&
        count_lines(answer.above) + count_lines(lines) + count_lines(after_fixes) < rows;
    if (style.all || above == 0 || fits) {
      answer.above += lines;
      ++above;
    } else if (below++ < kMostFindingsBelow) {
      answer.below += lines;
    }
  }
  if (below > 0) {
    answer.above += inked("See below the tables for " + counted(below, "smaller finding") + ".",
                          Ink::faint, style) +
                    "\n";
    answer.below.insert(0, "\n" + inked("More to fix", Ink::bold, style) + "\n");
  }
  answer.above += after_fixes;

  std::vector<Finding> left_out;
  if (!style.all) keep_first(found.notes, kMostFindingsBelow, left_out);
  answer.below += format_findings(found.notes, style);
  if (const std::size_t count = left_out.size() + below - std::min(below, kMostFindingsBelow))
    answer.below +=
        inked("Not shown: " + counted(count, "finding") + ".", Ink::faint, style) + "\n";
  return answer;
}

}  // namespace stepwatch::detail
