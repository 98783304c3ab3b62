#include "format/run_writer.hpp"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <span>
#include <system_error>
#include <utility>

#include "format/chunks/observation_payloads.hpp"
#include "format/chunks/profile_payloads.hpp"
#include "format/compaction.hpp"
#include "format/encoding/framing.hpp"
#include "format/run_id.hpp"
#include "system/machine.hpp"

namespace stepwatch::detail {

std::string run_file_stem(const std::string& run_id) {
  return run_id + "." + file_name_part(host_name()) + "." + std::to_string(::getpid());
}

std::string create_run_file(const std::string& directory, const std::string& run_id,
                            unsigned least_number) {
  std::error_code error;
  std::filesystem::create_directories(directory, error);
  if (error) throw Error("cannot create the folder " + directory + ": " + error.message());
  const std::string stem = directory + "/" + run_file_stem(run_id);
  for (unsigned taken = least_number;; ++taken) {
    std::string path = stem + (taken == 0 ? "" : "-" + std::to_string(taken));
    path += kFileSuffix;
    if (File::create(path)) return path;
  }
}

void FlushEncoder::Repeated::append_if_new(std::string& bytes, std::string_view type,
                                           std::string payload) {
  if (payload != once_ || payload != twice_) append_chunk(bytes, type, payload);
  twice_ = std::exchange(once_, std::move(payload));
}

std::string FlushEncoder::encode(const Flush& flush) {
  std::string bytes = identity_.empty() ? file_header() : "";
  if (std::string identity = encode_identity(flush.identity); identity != identity_) {
    append_chunk(bytes, kProcessChunk, identity);
    identity_ = std::move(identity);
  }
  if (paths_written_twice_ < flush.paths.size())
    append_chunk(bytes, kPathsChunk, encode_paths(flush.paths, paths_written_twice_));
  paths_written_twice_ = std::exchange(paths_written_once_, flush.paths.size());
  if (flush.basis) basis_.append_if_new(bytes, kBasisChunk, encode_basis(*flush.basis));
  if (flush.declared != Declarations())
    declared_.append_if_new(bytes, kDeclarationsChunk, encode_declarations(flush.declared));

  const Delta& delta = flush.delta;
  if (!delta.recorded.empty() || !delta.group_moves.empty())
    append_chunk(bytes, kStatisticsChunk, encode_statistics(delta.recorded, delta.group_moves));
  append_steps(bytes, delta.rows.credits());
  append_steps(bytes, delta.rows.rows());
  if (!delta.observed.readings.empty())
    append_chunk(bytes, kSensorsChunk, encode_readings(delta.observed.readings));
  for (const RawTrace& trace : delta.observed.traces)
    append_chunk(bytes, kTraceChunk, encode_trace(trace));
  // They change at every flush of a slowdown, and must not crowd out the steps.
  bytes_since_incidents_ += bytes.size();
  if (!flush.incidents.empty() &&
      (flush.status.ended || bytes_since_incidents_ >= 4 * flush.incidents.size())) {
    incidents_.append_if_new(bytes, kIncidentsChunk, flush.incidents);
    bytes_since_incidents_ = 0;
  }
  append_chunk(bytes, kStatusChunk, encode_status(flush.status));
  return bytes;
}

RunWriter::RunWriter(std::string path, std::uint64_t max_bytes, std::string loss)
    : path_(std::move(path)),
      max_bytes_(max_bytes),
      loss_(std::move(loss)),
      compact_at_(max_bytes) {}

bool RunWriter::has_lost_its_file() const {
  std::error_code error;
  const std::uintmax_t size = std::filesystem::file_size(path_, error);
  return error ? error == std::errc::no_such_file_or_directory : size < size_;
}

void RunWriter::append(const Flush& flush) {
  FlushEncoder encoder = encoder_;
  std::string bytes = encoder.encode(flush);
  if (size_ == 0 && !loss_.empty()) append_chunk(bytes, kDamageChunk, loss_);
  File file = File::for_writing(path_);
  // Removes what a failed write left behind, whose data is in `bytes` again.
  if (file.size() > size_) file.truncate(size_);
  file.write(size_, bytes);
  file.close();
  size_ += bytes.size();
  encoder_ = std::move(encoder);
}

void RunWriter::compact_if_due() {
  if (size_ <= compact_at_) return;
  compact_at_ = size_ + (max_bytes_ / 8);  // not at every flush, should it fail
  size_ = compact(path_, max_bytes_, encoder_.identity());
  // The statistics alone can be larger than a small limit.
  compact_at_ = std::max(max_bytes_, 2 * size_);
}

}  // namespace stepwatch::detail
