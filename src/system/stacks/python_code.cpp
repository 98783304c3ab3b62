#include "system/stacks/python_code.hpp"

#include <algorithm>
#include <initializer_list>
#include <utility>

#include "system/stacks/python_bytecode.hpp"

namespace stepwatch::detail {
namespace {

constexpr std::size_t kMostCodes = 4096;
constexpr std::size_t kMostSites = 32768;
constexpr std::size_t kMostFunctionBytes = 256;
constexpr std::size_t kMostFileBytes = 512;
constexpr std::size_t kMostLineTableBytes = std::size_t{1} << 22U;
constexpr std::size_t kLineTableBytesCompared = 128;
constexpr std::size_t kMostBytecodeBytesSearched = std::size_t{1} << 16U;
constexpr std::uint64_t kMostSamplesBetweenChecks = 32;

bool is_in_folder(std::string_view file, std::string_view folder) {
  return !folder.empty() && file.starts_with(folder) && file.substr(folder.size()).starts_with('/');
}

bool contains_any(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(parts,
                             [&](auto part) { return text.find(part) != std::string_view::npos; });
}

std::string utf8_of(char32_t character) {
  if (character < 0x80) return {static_cast<char>(character)};
  if (character > 0x10FFFF || (character >= 0xD800 && character <= 0xDFFF)) return "\uFFFD";
  std::string bytes;
  for (char32_t lead_limit = 0x40; character >= lead_limit; lead_limit /= 2, character >>= 6U)
    bytes.insert(bytes.begin(), static_cast<char>(0x80U | (character & 0x3FU)));
  bytes.insert(bytes.begin(), static_cast<char>((0xFF80U >> bytes.size()) | character));
  return bytes;
}

// The end of a path or of a qualified name says the most, so that is what is kept.
std::string utf8_ending(std::string_view characters, std::size_t width, std::size_t most_bytes) {
  std::string text;
  for (Offset at = 0; at < characters.size(); at += width) {
    if (width == 1) text += utf8_of(value_at<std::uint8_t>(characters, at));
    if (width == 2) text += utf8_of(value_at<char16_t>(characters, at));
    if (width == 4) text += utf8_of(value_at<char32_t>(characters, at));
  }
  std::size_t start = text.size() - std::min(text.size(), most_bytes);
  while (start < text.size() && (static_cast<unsigned char>(text[start]) & 0xC0U) == 0x80) ++start;
  return text.substr(start);
}

}  // namespace

CodeOrigin origin_of(const PythonInterpreter& python, std::string_view file,
                     std::string_view function) {
  if (is_in_folder(file, python.stepwatch_folder)) return CodeOrigin::stepwatch;
  bool is_own = false;
  if (file == "<string>") {
    is_own = python.runs_a_command && !function.starts_with("__create_fn__");  // of a dataclass
  } else if (file.starts_with('<')) {
    is_own = contains_any(file, {"<stdin", "<console>", "<python-input-", "<ipython-input-",
                                 "<cell", "<command-", "<timed exec>"});
  } else {
    is_own = !contains_any(file, {"/site-packages/", "/dist-packages/", "/torchinductor_",
                                  "/transformers_modules/"}) &&
             std::ranges::none_of(python.library_folders,
                                  [&](const auto& folder) { return is_in_folder(file, folder); });
  }
  return is_own ? CodeOrigin::user : CodeOrigin::library;
}

CodeCache::CodeCache(const PythonInterpreter& python, OwnMemory& memory)
    : python_(python),
      memory_(memory),
      header_bytes_(python.minor_version == 10 ? python.code.line_table + sizeof(Address)
                                               : python.code.bytecode) {}

bool CodeCache::begin_sample() {
  ++sample_;
  if (codes_.size() < kMostCodes && site_count_ < kMostSites) return false;
  by_address_.clear();
  codes_.clear();
  site_count_ = 0;
  return true;
}

bool CodeCache::find_sites(std::span<const PythonFrame> innermost_first,
                           std::vector<CodeSite*>& sites) {
  drop_replaced(innermost_first);
  sites.clear();
  for (const PythonFrame& frame : innermost_first) {
    PythonCode* code = code_at(frame.code);
    if (code == nullptr) return false;
    if (frame.place < -1 || std::cmp_greater_equal(frame.place, code->bytecode.size / 2)) {
      code->last_checked = code->next_whole_check = 0;
      return false;
    }
    if (frame.place < code->first_traceable && !frame.is_generator) continue;
    CodeSite* site = site_at(*code, std::max<std::ptrdiff_t>(frame.place, 0));
    if (site == nullptr) return false;
    sites.push_back(site);
  }
  std::ranges::reverse(sites);
  return true;
}

// Freed code's address, and even those of its texts, go to the next code that is made. The longer
// one has lasted, the less often its texts are compared, and between those times a library's is not
// looked at at all: most frames are such, and each costs as much as a system call.
void CodeCache::drop_replaced(std::span<const PythonFrame> frames) {
  checks_.clear();
  ranges_.clear();
  std::size_t bytes = 0;
  for (const PythonFrame& frame : frames) {
    const auto known = by_address_.find(frame.code);
    if (known == by_address_.end()) continue;
    PythonCode& code = *known->second;
    const bool is_due = sample_ >= code.next_whole_check;
    if (code.last_checked == sample_ || (!is_due && code.origin != CodeOrigin::user)) continue;
    code.last_checked = sample_;
    if (is_due) {
      code.next_whole_check =
          sample_ + std::min((sample_ - code.first_seen) / 8, kMostSamplesBetweenChecks);
    }
    const std::size_t count = is_due ? code.identity_ranges.size() : 1;
    checks_.emplace_back(&code, count);
    ranges_.insert(ranges_.end(), code.identity_ranges.begin(),
                   code.identity_ranges.begin() + static_cast<std::ptrdiff_t>(count));
    bytes += code.identity.size();
  }
  copied_.resize(std::max(copied_.size(), bytes));
  std::size_t ranges_left = memory_.copy(ranges_, copied_.data());
  std::string_view now = copied_;
  for (const auto& [code, count] : checks_) {
    const std::size_t size = count == 1 ? header_bytes_ : code->identity.size();
    if (count > ranges_left || !is_same_code(code->identity, now.substr(0, size)))
      by_address_.erase(code->identity_ranges.front().address);
    ranges_left -= std::min(count, ranges_left);
    now.remove_prefix(size);
  }
}

// The rest of the object, such as its count of references, changes while it lives.
bool CodeCache::is_same_code(std::string_view was, std::string_view is) const {
  const PythonInterpreter::Code& at = python_.code;
  const auto is_same = [&](Offset offset, std::size_t size = sizeof(Address)) {
    return was.substr(offset, size) == is.substr(offset, size);
  };
  return is_same(python_.object.type) && is_same(python_.object.size) && is_same(at.name) &&
         is_same(at.file) && is_same(at.line_table) && is_same(at.names) &&
         is_same(at.first_line, sizeof(int)) &&
         (!at.version || is_same(*at.version, sizeof(int))) &&
         is_same(header_bytes_, is.size() - header_bytes_);
}

PythonCode* CodeCache::code_at(Address address) {
  if (const auto known = by_address_.find(address); known != by_address_.end())
    return known->second;
  std::optional<PythonCode> code = read_code(address);
  return code ? by_address_[address] = &codes_.emplace_back(std::move(*code)) : nullptr;
}

std::optional<PythonCode> CodeCache::read_code(Address address) {
  const PythonInterpreter::Code& at = python_.code;
  const std::string header = memory_.bytes({address, header_bytes_}).value_or("");
  const auto field = [&](Offset offset) { return value_at<Address>(header, offset); };
  if (field(python_.object.type) != python_.code_type) return std::nullopt;
  const std::optional<Text> function = read_text(field(at.name), kMostFunctionBytes);
  const std::optional<Text> file = read_text(field(at.file), kMostFileBytes);
  const std::optional<MemoryRange> line_table = contents_of_bytes(field(at.line_table));
  const std::optional<MemoryRange> bytecode =
      python_.minor_version == 10
          ? contents_of_bytes(field(at.bytecode))
          : MemoryRange{address + at.bytecode, field(python_.object.size) * 2};
  if (!function || !file || !line_table || !bytecode) return std::nullopt;
  const MemoryRange first_lines{line_table->address,
                                std::min(line_table->size, kLineTableBytesCompared)};

  PythonCode code;
  code.function = function->utf8;
  code.file = file->utf8.empty() ? "<unknown>" : file->utf8;  // no file would mean native code
  code.origin = origin_of(python_, code.file, code.function);
  code.first_line = value_at<int>(header, at.first_line);
  code.first_traceable = at.first_traceable ? value_at<int>(header, *at.first_traceable) : -1;
  code.bytecode = *bytecode;
  code.line_table = {line_table->address, std::min(line_table->size, kMostLineTableBytes)};
  code.names = field(at.names);
  code.local_names = field(at.local_names);
  code.identity_ranges = {{address, header_bytes_}, function->range, file->range, first_lines};
  code.identity = header + function->bytes + file->bytes + memory_.bytes(first_lines).value_or("");
  code.first_seen = code.last_checked = sample_;

  // It may have been freed meanwhile, and then its parts are of different objects.
  std::string again(header_bytes_ + function->range.size + file->range.size + first_lines.size, 0);
  if (memory_.copy(code.identity_ranges, again.data()) < code.identity_ranges.size() ||
      again.size() != code.identity.size() || !is_same_code(code.identity, again))
    return std::nullopt;
  return code;
}

CodeSite* CodeCache::site_at(PythonCode& code, std::size_t place) {
  if (const auto known = code.sites.find(place); known != code.sites.end()) return &known->second;
  const std::optional<std::string> line_table = memory_.bytes(code.line_table);
  if (!line_table) return nullptr;
  ++site_count_;
  CodeSite& site = code.sites[place];
  site.code = &code;
  site.place = place;
  site.line = line_at(python_.minor_version, *line_table, code.first_line, place);
  return &site;
}

CodeSite::Call& CodeCache::call_at(CodeSite& site) {
  if (site.call) return *site.call;
  CodeSite::Call& found = site.call.emplace(CodeSite::Call{});
  const PythonCode& code = *site.code;
  const std::size_t bytes = std::min(code.bytecode.size, (site.place + 8) * 2);
  if (bytes > kMostBytecodeBytesSearched) return found;
  const CallSite call = detail::call_at(
      python_, memory_.bytes({code.bytecode.address, bytes}).value_or(""), site.place);
  found.unpacks_arguments = call.unpacks_arguments;
  found.is_switch_point = call.is_switch_point;
  if (!call.callee) return found;
  const Address names = call.callee->is_local ? code.local_names : code.names;
  if (memory_.read<std::size_t>(names + python_.object.size).value_or(0) <= call.callee->index)
    return found;
  const Address item = names + python_.object.tuple_items + (call.callee->index * sizeof(Address));
  if (const auto name = read_text(memory_.read<Address>(item).value_or(0), kMostFunctionBytes))
    found.name = name->utf8;
  if (!found.name.empty()) site.code->named_calls.push_back(&found);
  return found;
}

std::optional<CodeCache::Text> CodeCache::read_text(Address address, std::size_t most_bytes) {
  const PythonInterpreter::Objects& at = python_.object;
  const std::string header = memory_.bytes({address, at.ascii_data}).value_or("");
  const auto length = value_at<std::size_t>(header, at.text_length);
  const unsigned state = value_at<std::uint8_t>(header, at.text_state);
  const std::size_t width = (state >> 2U) & 7U;
  const bool is_compact = (state & 32U) != 0;
  const bool is_ascii = (state & 64U) != 0;
  const auto type = value_at<Address>(header, at.type);
  if ((width != 1 && width != 2 && width != 4) || length >= 1U << 24U ||
      (is_compact && type != python_.text_type))
    return std::nullopt;
  // An instance of a subclass of str keeps its characters apart.
  const Address characters = is_compact
                                 ? address + (is_ascii ? at.ascii_data : at.other_text_data)
                                 : memory_.read<Address>(address + at.other_text_data).value_or(0);
  const std::size_t kept = std::min(length, most_bytes);
  const MemoryRange range{characters + ((length - kept) * width), kept * width};
  const std::optional<std::string> bytes = memory_.bytes(range);
  if (!bytes) return std::nullopt;
  return Text{.utf8 = utf8_ending(*bytes, width, most_bytes), .range = range, .bytes = *bytes};
}

std::optional<MemoryRange> CodeCache::contents_of_bytes(Address address) {
  const PythonInterpreter::Objects& at = python_.object;
  const std::string header = memory_.bytes({address, at.bytes_data}).value_or("");
  if (value_at<Address>(header, at.type) != python_.bytes_type) return std::nullopt;
  return MemoryRange{address + at.bytes_data, value_at<std::size_t>(header, at.size)};
}

}  // namespace stepwatch::detail
