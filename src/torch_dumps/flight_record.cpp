#include "torch_dumps/flight_record.hpp"

#include <algorithm>
#include <functional>
#include <set>

#include "base/limits.hpp"
#include "base/lists.hpp"
#include "base/text.hpp"
#include "format/encoding/bytes.hpp"
#include "torch_dumps/entry_fields.hpp"

namespace stepwatch::detail {
namespace {

// Of one group.
constexpr std::size_t kMostUnfinished = 16;
constexpr std::size_t kMostCompleted = 4;
// A collective that failed stays unfinished in a job that caught the error and went on.
constexpr std::uint64_t kMostOvertaken = 4;
// A pickle can repeat a value for two bytes, so its size bounds neither of these.
constexpr std::size_t kMostEntries = std::size_t{1} << 18U;
constexpr std::size_t kMostBytesOfMembers = std::size_t{32} << 20U;
// In place of the time of a collective that only the counts tell of.
constexpr std::int64_t kNotListed = INT64_MAX;

using State = Collective::State;

std::string dumped_name(const Pickle::Value& text) {
  return repair_utf8(text.text().substr(0, kMaxNameBytes));
}

// torch has -1 for none.
std::uint64_t dumped_count(const Pickle::Value& dict, std::string_view key) {
  return static_cast<std::uint64_t>(
      std::max<std::int64_t>(dict.field(key).integer().value_or(0), 0));
}

State state_of_entry(const Pickle::Value& entry, std::string_view backend) {
  const std::string_view state = entry.field("state").text();
  // A backend without events only retires an entry. NCCL also does so after a timeout.
  const bool is_retired = backend != "nccl" && entry.field("retired").integer() == 1;
  if (state == "completed" || is_retired) return State::completed;
  return state == "started" ? State::started : State::issued;
}

std::map<std::int64_t, Pickle::Value> statuses_by_id(const Pickle::Value& statuses) {
  std::map<std::int64_t, Pickle::Value> by_id;
  for (const auto& [key, status] : statuses.pairs()) {
    const auto id = key.integer() ? key.integer() : parse_number<std::int64_t>(key.text());
    if (id && by_id.size() < kMostProcessGroups) by_id.emplace(*id, status);
  }
  return by_id;
}

}  // namespace

struct FlightRecord::Entry {
  Pickle::Value fields;
  ProfilingName name;
  std::int64_t created_ns = 0;
  std::uint64_t collective_number = 0;
  std::uint64_t transfer_number = 0;
  State state = State::issued;

  [[nodiscard]] bool is_transfer() const { return is_point_to_point(name.kind); }
  [[nodiscard]] bool is_in_batch_with(const Entry& other) const {
    return collective_number == other.collective_number && transfer_number == other.transfer_number;
  }

  // NCCL never updates the entries of a batch, such as one of batch_isend_irecv. An entry of its
  // own follows them, which a dump of only the unfinished ones leaves out once it has completed.
  static void resolve_batches(std::vector<Entry>& entries) {
    std::vector<Entry> resolved;  // the newest first
    std::optional<Entry> end;
    bool has_members = false;
    bool has_batches = false;
    for (std::size_t at = 0; at < entries.size(); ++at) {
      has_batches =
          has_batches || entries[at].name.ends_batch ||
          (at > 0 && entries[at].is_transfer() && entries[at].is_in_batch_with(entries[at - 1]) &&
           entries[at - 1].is_transfer());
    }
    if (!has_batches) return;
    const bool lists_completed = std::ranges::count(entries, State::completed, &Entry::state) > 0;
    for (Entry entry : last_to_first(entries)) {
      if (end && !entry.name.ends_batch && entry.is_in_batch_with(*end)) {
        entry.state = end->state;
        if (!std::exchange(has_members, true)) resolved.pop_back();
      } else if (entry.name.ends_batch) {
        end = entry;
        has_members = false;
      } else if (entry.is_transfer() && !lists_completed) {
        entry.state = State::completed;
      }
      resolved.push_back(entry);
    }
    entries.assign(resolved.rbegin(), resolved.rend());
  }

  // What later ones have overtaken is not what the rank waits for: a send that it never waited for,
  // which gloo then never reports as complete, or a collective whose failure it got over.
  static void settle_overtaken(std::vector<Entry>& entries) {
    std::set<std::pair<Collective::Kind, std::optional<std::size_t>>> transfers;
    std::uint64_t collectives = 0;
    for (Entry& entry : last_to_first(entries)) {
      const std::pair way(entry.name.kind, entry.name.peer);
      if (entry.state != State::completed) {
        if (entry.is_transfer() ? transfers.contains(way) : collectives >= kMostOvertaken)
          entry.state = State::completed;
      } else if (entry.is_transfer()) {
        transfers.insert(way);
      } else {
        ++collectives;
      }
    }
  }
};

void FlightRecord::read(std::string_view dump) {
  const Pickle pickle(dump);
  const Pickle::Value root = pickle.root();
  const Pickle::Value entries = root.field("entries");
  if (!entries.is_list() && !root.field("pg_config").is_dict())
    throw Malformed("it is a pickle, but not one of torch's flight recorder");
  if (entries.size() > kMostEntries) throw Malformed("it lists over 262,144 collectives");
  read_configs(root.field("pg_config"));
  const auto statuses = statuses_by_id(root.field("pg_status"));
  counted_groups_ = statuses.size();
  const std::set<std::int64_t> listed = read_entries(entries, statuses);
  if (names_by_order_) name_by_order(statuses);
  for (auto& [id, group] : used_) {
    const auto status = statuses.find(id);
    if (status != statuses.end() && !listed.contains(id))
      take_counts(group, status->second, entries.is_list());
  }
}

void FlightRecord::read_configs(const Pickle::Value& configs) {
  auto all = configs.pairs();
  all.resize(std::min(all.size(), 4 * kMostProcessGroups));
  std::size_t bytes = 0;
  for (const auto& [name, fields] : all) {
    Config& config = configs_[dumped_name(name)];
    config.description = dumped_name(fields.field("desc"));
    if (config.description == "undefined") config.description.clear();
    const std::string_view members = fields.field("ranks").text();
    bytes += members.size();
    if (bytes > kMostBytesOfMembers) throw Malformed("it lists over 32 MiB of its groups' ranks");
    const std::size_t hash = std::hash<std::string_view>()(members);
    if (std::exchange(config.hash_of_members, hash) != hash)
      config.members = parse_members(members);
    for (const RankRange& range : config.members)
      world_size_ = std::max(world_size_, range.first + ((range.count - 1) * range.stride) + 1);
  }
}

std::set<std::int64_t> FlightRecord::read_entries(const Pickle::Value& entries,
                                                  const Statuses& statuses) {
  std::map<std::int64_t, std::vector<Entry>> by_id;
  std::int64_t latest_ns = 0;
  for (std::size_t at = 0; at < entries.size(); ++at) {
    const Pickle::Value fields = entries.at(at);
    const std::optional<std::int64_t> id = fields.field("pg_id").integer();
    if (!id || (by_id.size() == kMostProcessGroups && !by_id.contains(*id))) continue;
    const ProfilingName name(fields.field("profiling_name").text());
    if (backend_.empty()) backend_ = repair_utf8(name.backend);
    // Entries are in order, though the wall clock may have been set.
    const std::int64_t created_ns = fields.field("time_created_ns").integer().value_or(0);
    latest_ns = std::max(latest_ns + 1, std::min(created_ns, INT64_MAX / 2));
    by_id[*id].push_back({.fields = fields,
                          .name = name,
                          .created_ns = latest_ns,
                          .collective_number = std::max(dumped_count(fields, "collective_seq_id"),
                                                        dumped_count(fields, "seq_id")),
                          .transfer_number = dumped_count(fields, "p2p_seq_id"),
                          .state = state_of_entry(fields, name.backend)});
  }

  std::set<std::int64_t> listed;
  const Entry* telling = nullptr;
  const auto urgency = [](const Entry& entry) {
    const bool is_open = entry.state != State::completed;
    return std::pair(is_open, is_open ? -entry.created_ns : entry.created_ns);
  };
  for (auto& [id, own] : by_id) {
    listed.insert(id);
    const auto status = statuses.find(id);
    take_entries(used_[id], own, status == statuses.end() ? Pickle::Value() : status->second);
    for (const Entry& entry : own) {
      if (telling == nullptr || urgency(entry) > urgency(*telling)) telling = &entry;
    }
  }
  if (telling != nullptr) issued_at_ = own_line_of_entry(telling->fields);
  return listed;
}

void FlightRecord::take_entries(Used& group, std::vector<Entry>& entries,
                                const Pickle::Value& status) {
  const Pickle::Value names = entries.back().fields.field("process_group");
  const Entry& last = entries.back();
  const std::uint64_t call = dumped_count(last.fields, "op_id");
  const bool counts_calls = group.offset.value_or(0) != 0 || call < last.collective_number ||
                            call == dumped_count(status, "last_enqueued_collective");
  group = {.name = dumped_name(names.at(0)),
           .issued = last.collective_number,
           .has_transfers = last.transfer_number > 0,
           .offset = counts_calls ? static_cast<std::int64_t>(last.collective_number - call) : 0};
  const Config& config =
      configs_.try_emplace(group.name, Config{.description = dumped_name(names.at(1))})
          .first->second;
  if (last.name.backend == "nccl" && !group.has_transfers && group.offset == 0) {
    for (Entry& entry : entries) {
      if (entry.collective_number <= dumped_count(status, "last_completed_collective"))
        entry.state = State::completed;
    }
  }
  if (last.name.backend == "nccl") Entry::resolve_batches(entries);
  Entry::settle_overtaken(entries);

  group.completed = group.issued;
  auto completed_left = std::ranges::count(entries, State::completed, &Entry::state);
  std::size_t unfinished = 0;
  for (const Entry& entry : entries) {
    const bool is_open = entry.state != State::completed;
    if (is_open && !entry.is_transfer() && entry.collective_number > 0)
      group.completed = std::min(group.completed, entry.collective_number - 1);
    if (is_open ? unfinished++ >= kMostUnfinished
                : std::cmp_greater(completed_left--, kMostCompleted))
      continue;
    group.recent.emplace_back(
        entry.created_ns,
        Collective{
            .kind = entry.name.kind,
            .state = entry.state,
            .peer = entry.name.peer ? member_at(config.members, *entry.name.peer) : std::nullopt,
            .number = entry.is_transfer() ? entry.transfer_number : entry.collective_number,
            .bytes =
                entry.name.kind == Collective::Kind::barrier ? 0 : bytes_of_entry(entry.fields)});
  }
}

// A process numbers its groups as it makes them, and so do their usual names. Some versions list
// only the groups that have counts, and others all that have an id.
void FlightRecord::name_by_order(const Statuses& statuses) {
  std::map<std::uint64_t, std::string> by_number;
  for (const auto& [name, config] : configs_) {
    if (const auto number = parse_number<std::uint64_t>(name)) by_number.emplace(*number, name);
  }
  if (by_number.size() != configs_.size()) return;
  const std::vector<std::string> names = values_of(by_number);
  std::map<std::int64_t, Used> named;
  for (const auto& [id, status] : statuses) {
    const std::size_t place =
        names.size() == statuses.size() ? named.size() : static_cast<std::size_t>(id);
    const auto known = used_.find(id);
    if (place >= names.size() ||
        (known != used_.end() && known->second.offset && known->second.name != names[place]))
      return;
    named[id].name = names[place];
  }
  std::erase_if(used_, [](const auto& entry) { return !entry.second.offset; });
  used_.merge(named);
}

std::map<std::string, std::int64_t> FlightRecord::offsets_of_counts() const {
  std::map<std::string, std::int64_t> offsets;
  for (const auto& [id, group] : used_) {
    if (group.offset && !group.has_transfers) offsets[group.name] = *group.offset;
  }
  return offsets;
}

void FlightRecord::take_counts(Used& group, const Pickle::Value& status, bool has_entries) {
  if (!group.has_transfers) {
    const auto count = [&](std::string_view key) -> std::uint64_t {
      if (status.field(key).integer().value_or(-1) < 0) return 0;
      return dumped_count(status, key) + static_cast<std::uint64_t>(group.offset.value_or(0));
    };
    group.issued = count("last_enqueued_collective");
    group.completed = std::min(count("last_completed_collective"), group.issued);
  }
  // A dump with entries has those that are unfinished. Without, the counts say what they can.
  std::erase_if(group.recent, [](const auto& entry) { return entry.first == kNotListed; });
  bool is_listed = false;
  for (auto& [created_ns, one] : group.recent) {
    if (has_entries || group.has_transfers || one.number <= group.completed)
      one.state = State::completed;
    is_listed = is_listed || is_unfinished(one);
  }
  if (!has_entries && !group.has_transfers && !is_listed && group.issued > group.completed)
    group.recent.emplace_back(kNotListed, Collective{.number = group.completed + 1});
}

std::vector<ProcessGroup> FlightRecord::groups_of(std::span<const FlightRecord* const> records) {
  std::vector<ProcessGroup> groups;
  std::multimap<std::int64_t, std::pair<std::size_t, std::size_t>> by_time;
  for (const FlightRecord* record : records) {
    // Groups that were destroyed and made again have their old names.
    std::map<std::string_view, std::int64_t> newest;
    for (const auto& [id, used] : record->used_) newest[used.name] = id;
    for (const auto& [id, used] : record->used_) {
      if (newest[used.name] != id || groups.size() == kMostProcessGroups) continue;
      const Config& config = record->configs_.at(used.name);
      ProcessGroup& group = groups.emplace_back(ProcessGroup{.name = used.name,
                                                             .description = config.description,
                                                             .backend = record->backend_,
                                                             .members = config.members,
                                                             .issued = used.issued,
                                                             .completed = used.completed,
                                                             .recent = {}});
      for (const auto& [created_ns, one] : used.recent) {
        by_time.emplace(created_ns, std::pair(groups.size() - 1, group.recent.size()));
        group.recent.push_back(one);
      }
    }
  }
  int order = 0;
  for (const auto& [created_ns, place] : by_time)
    groups[place.first].recent[place.second].order = order++;
  return groups;
}

}  // namespace stepwatch::detail
