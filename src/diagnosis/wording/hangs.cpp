#include "diagnosis/wording/hangs.hpp"

#include <algorithm>

#include "base/lists.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "diagnosis/wording/wording.hpp"

namespace stepwatch::detail {
namespace {

constexpr std::size_t kMostNamedCulprits = 4;  // groups of alike ones
constexpr std::size_t kMostNamedWaits = 3;

// Some ranks as the subject of a sentence.
struct RanksAsSubject {
  RanksAsSubject(const std::vector<int>& ranks, bool in_past)
      : name(capitalised(name_ranks(ranks))), are_many(ranks.size() > 1), is_past(in_past) {}

  [[nodiscard]] std::string word(const char* one, const char* many) const {
    return are_many ? many : one;
  }
  [[nodiscard]] std::string is() const {
    return is_past ? word(" was", " were") : word(" is", " are");
  }
  [[nodiscard]] std::string waits() const { return is_past ? " waited" : word(" waits", " wait"); }
  [[nodiscard]] std::string its() const { return word("its", "their"); }

  std::string name;
  bool are_many;
  bool is_past;
};

std::string after_steps(const HostPlace& host) {
  return host.steps ? " after " + counted(*host.steps, "step") : "";
}

std::string in_section(const HostPlace& host) {
  return host.section && !host.section->empty() ? ", in " + place_name(*host.section) : "";
}

// Where there are several ranks, the collective is the first one's.
std::string failed_devices_in_words(const AlikeCulprits& alike, const RanksAsSubject& who) {
  const std::string collective = alike.in ? describe(*alike.in) : "a collective";
  if (!who.are_many) {
    return who.name + " did not complete " + collective +
           ", though the other members got that far: its device or its link has failed.";
  }
  return who.name + " did not complete collectives that the other members got to, such as " +
         collective + ": their devices or links have failed.";
}

std::string size_in_words(std::uint64_t bytes) {
  constexpr std::uint64_t kKiB = 1024;
  if (bytes < 10 * kKiB) return counted(bytes, "byte");
  return bytes < kKiB * kKiB ? format_count((bytes + (kKiB / 2)) / kKiB) + " KiB"
                             : format_bytes(static_cast<double>(bytes));
}

bool holds_the_gil(const HostPlace& host) {
  return std::ranges::any_of(host.threads, [](const StuckThreads& threads) {
    return threads.has_gil && threads.role != ThreadRole::worker;
  });
}

std::string death_in_words(const RanksAsSubject& who, bool is_unsure) {
  if (is_unsure) {
    return who.name +
           " stopped writing within moments, without closing their files. At least one " +
           "died first, and the launcher may then have ended the rest.";
  }
  return who.name + " died: " + who.word("it", "they") + " stopped writing, without closing " +
         who.word("its file.", "their files.");
}

std::string exit_in_words(const AlikeCulprits& alike, const RanksAsSubject& who) {
  const std::optional<Departure>& departure = alike.collectives->departure;
  std::string text = who.name + " exited" + after_steps(alike.host);
  if (departure && !departure->exception.empty()) {
    text += ", with " + printable(departure->exception);
    if (departure->raised_at) text += " in " + describe_code(*departure->raised_at);
  }
  return text + ".";
}

// It came to the end of its data first, but not for a lack of batches.
bool has_skipped_a_step(const AlikeCulprits& alike, const ExplainedHang& hang) {
  if (alike.fault != Fault::out_of_data || hang.collectives_of_waiter == nullptr) return false;
  const std::optional<TrainingData>& own = alike.collectives->data;
  const std::optional<TrainingData>& other = hang.collectives_of_waiter->data;
  return own && other && own->has_run_out && !other->has_run_out && own->batches >= other->batches;
}

std::string skipped_step_in_words(const AlikeCulprits& alike, const RanksAsSubject& who) {
  return who.name + " skipped a step, perhaps with a `continue`: " + who.word("it", "they") +
         " took as many batches as the ranks that wait, but came to the end of the data" +
         after_steps(alike.host) + "." +
         (alike.in ? " " + who.name + who.is() + " in " + describe(*alike.in) + "." : "");
}

std::string end_of_data_in_words(const AlikeCulprits& alike, const RanksAsSubject& who) {
  const std::optional<TrainingData>& data = alike.collectives->data;
  const bool has_loader = data && data->has_run_out;
  std::string text = who.name + " ran out of data" + after_steps(alike.host);
  if (!has_loader) text += ", or left the loop early for another reason,";
  if (alike.in) {
    text += " and" + who.is() + " in " + describe(*alike.in) + ".";
  } else {
    text += alike.host.has_ended ? " and exited." : " and issued no further collective.";
  }
  if (has_loader && data->source)
    text += " For " + who.its() + " loader's data, see " + describe_code(*data->source) + ".";
  return text;
}

std::string culprits_in_words(const AlikeCulprits& alike, const ExplainedHang& hang) {
  const RanksAsSubject who(alike.ranks, hang.is_over);
  switch (alike.fault) {
    case Fault::died:
      return death_in_words(who, hang.is_first_death_unknown);
    case Fault::exited:
      return exit_in_words(alike, who);
    case Fault::out_of_data:
      return has_skipped_a_step(alike, hang) ? skipped_step_in_words(alike, who)
                                             : end_of_data_in_words(alike, who);
    case Fault::mismatch:
      if (!alike.in)
        return who.name + who.is() + " in a wait for other ranks that torch does not record, " +
               "such as making a group or a monitored barrier.";
      if (is_point_to_point(alike.in->collective->kind))
        return who.name + who.is() + " in " + describe(*alike.in) +
               ", which the peer does not answer.";
      return who.name + " called a different collective from the ranks that " +
             who.word("it needs: ", "they need: ") + describe(*alike.in) + ".";
    case Fault::device:
      return failed_devices_in_words(alike, who);
    case Fault::no_file:
      return who.name + who.word(" has no ", " have no ") + (hang.is_of_dumps ? "dump" : "file") +
             " here, and the others wait only for " + who.word("it.", "them.");
    case Fault::own_code:
      break;
  }
  return who.name + who.is() + " stuck in " + who.its() + " own code" + in_section(alike.host) +
         (holds_the_gil(alike.host) ? ", holding the GIL" : "") + ", with no collective under way.";
}

bool is_reduction_of_ddp(const Wait& wait, const HostPlace& host) {
  const auto calls_backward = [](const StuckThreads& threads) {
    return threads.role == ThreadRole::stepping && !threads.hotspot.calls.empty() &&
           unqualified(threads.hotspot.calls.front().code) == "backward";
  };
  return wait.in.collective->kind == Collective::Kind::all_reduce && host.section &&
         host.section->size() == 1 && is_wait_for_ranks(*host.section) &&
         std::ranges::any_of(host.threads, calls_backward);
}

std::string wait_in_words(const Wait& wait, const ExplainedHang& hang) {
  const RanksAsSubject who(wait.ranks, hang.is_over);
  const auto& [group, collective] = wait.in;
  std::string place = describe(wait.in);
  if (!wait.is_one_collective) {
    const std::string groups = group->description.empty()
                                   ? "several groups"
                                   : "their " + printable(group->description) + " groups";
    place = std::string(to_string(collective->kind)) + " calls of " +
            (wait.is_one_group ? name_group(*group) : groups);
  }
  if (&wait == &hang.hang.waits.front() && is_reduction_of_ddp(wait, hang.waiter))
    place = "DDP's gradient reduction, " + place;
  return who.name + who.waits() + " in " + place + ".";
}

std::string waits_in_words(const ExplainedHang& hang) {
  std::string text;
  std::vector<int> rest;
  for (const Wait& wait : hang.hang.waits) {
    if (wait.is_for_culprit && &wait < hang.hang.waits.data() + kMostNamedWaits) {
      text += " " + wait_in_words(wait, hang);
    } else {
      rest.insert(rest.end(), wait.ranks.begin(), wait.ranks.end());
    }
  }
  if (rest.empty()) return text;
  const RanksAsSubject who(rest, hang.is_over);
  return text + " " + who.name + who.waits() + " for those ranks in turn, in other collectives.";
}

void add_line(Finding& finding, const CodeLine& line) {
  finding.frames.push_back(frame_of({.code = line, .seconds = 1}, 1));
}

// Adds the frames, and gives the sentences.
std::string name_code_of_ranks(Finding& finding, const std::vector<int>& ranks,
                               const HostPlace& host, const RankCollectives* collectives,
                               bool is_over) {
  if (collectives == nullptr || !collectives->issued_at)
    return name_stuck_threads(finding, host.threads, " on " + name_ranks(ranks), is_over);
  add_line(finding, *collectives->issued_at);
  const RanksAsSubject who(ranks, is_over);
  const bool is_in_one = oldest_unfinished(collectives->groups).has_value();
  return " " + who.name + " issued " +
         (is_in_one ? who.its() + " unfinished collective" : who.its() + " last collective") +
         " in " + describe_code(*collectives->issued_at) + ".";
}

std::string name_code_of_hang(Finding& finding, const ExplainedHang& hang,
                              std::span<const AlikeCulprits> named) {
  std::string text;
  for (const AlikeCulprits& alike : named) {
    const RankCollectives* own = alike.collectives;
    text += name_code_of_ranks(finding, alike.ranks, alike.host, own, hang.is_over);
    if (alike.fault == Fault::exited && own->departure && own->departure->raised_at)
      add_line(finding, *own->departure->raised_at);
    if (alike.fault == Fault::out_of_data && own->data && own->data->has_run_out &&
        own->data->source)
      add_line(finding, *own->data->source);
  }
  if (hang.hang.waits.empty()) return text;
  const int rank = hang.hang.waits.front().ranks.front();
  const std::optional<Departure>& departure = hang.collectives_of_waiter->departure;
  if (departure && departure->how == Departure::How::failed_collective && departure->raised_at) {
    add_line(finding, *departure->raised_at);
    return text + " Rank " + std::to_string(rank) + " got its error in " +
           describe_code(*departure->raised_at) + ".";
  }
  HostPlace waiter = hang.waiter;
  std::erase_if(waiter.threads, [](const auto& one) { return one.role != ThreadRole::stepping; });
  return text +
         name_code_of_ranks(finding, {rank}, waiter, hang.collectives_of_waiter, hang.is_over);
}

const FindingType& type_of_hang(const ExplainedHang& hang) {
  if (hang.culprits.empty()) return kFindings.hung_network;
  const AlikeCulprits& first = hang.culprits.front();
  switch (first.fault) {
    case Fault::died:
    case Fault::exited:
      return kFindings.lost_rank;
    case Fault::out_of_data:
      return has_skipped_a_step(first, hang) ? kFindings.skipped_step : kFindings.rank_out_of_data;
    case Fault::mismatch:
      return kFindings.mismatched_collectives;
    case Fault::device:
      return kFindings.hung_device;
    case Fault::no_file:
      return kFindings.hung_without_file;
    case Fault::own_code:
      break;
  }
  if (first.host.threads.empty()) return kFindings.stuck_rank;
  const bool is_blocked = first.host.threads.front().activity == Activity::blocked;
  return is_blocked ? kFindings.blocked_rank : kFindings.busy_rank;
}

}  // namespace

std::string describe(const GroupCollective& in) {
  const std::uint64_t bytes = in.collective->bytes;
  return name_collective(*in.collective) + (bytes > 0 ? " (" + size_in_words(bytes) + ")" : "") +
         " of " + name_group(*in.group);
}

Finding describe(const ExplainedHang& hang, const std::string& since_when) {
  const std::span named(hang.culprits.data(), std::min(hang.culprits.size(), kMostNamedCulprits));
  const std::vector<int> ranks = to_vector(hang.hang.culprits, &Culprit::rank);
  Finding finding =
      make_finding(type_of_hang(hang), "", named.empty() ? "" : name_ranks(named.front().ranks));
  std::string text;
  std::size_t unnamed = ranks.size();
  for (const AlikeCulprits& alike : named) {
    text += " " + culprits_in_words(alike, hang);
    unnamed -= alike.ranks.size();
  }
  if (unnamed > 0) text += " Also at fault: " + counted(unnamed, "more rank") + ".";
  if (named.empty())
    text += " Every rank that the collective needs has issued it, so no rank stands out.";
  text += waits_in_words(hang);
  if (!hang.hang.absent.empty() && &type_of_hang(hang) != &kFindings.hung_without_file)
    text += " Nothing is known of " + name_ranks(hang.hang.absent) + ".";
  if (!since_when.empty()) text += " " + since_when;
  text += name_code_of_hang(finding, hang, named);
  finding.message = text.substr(1);

  if (!hang.is_first_death_unknown) blame_ranks(finding, ranks);
  if (!named.empty() && named.front().fault != Fault::died)
    finding.section = if_section(named.front().host.section.value_or(Path()));
  for (const Wait& wait : hang.hang.waits)
    finding.evidence["waiting_ranks"] += static_cast<double>(wait.ranks.size());
  return finding;
}

}  // namespace stepwatch::detail
