#include "capture/run_writer.hpp"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <span>
#include <system_error>
#include <utility>

#include "capture/chunks.hpp"
#include "capture/compaction.hpp"
#include "capture/machine.hpp"
#include "capture/profile_payloads.hpp"

namespace stepwatch::detail {
namespace {

// Short chunks, so that damage costs few steps and compaction can cut finely.
constexpr std::size_t kRowsToAChunk = 256;

void append_steps(std::string& bytes, std::span<const StepRow> rows) {
  while (!rows.empty()) {
    const std::size_t count = std::min(rows.size(), kRowsToAChunk);
    append_chunk(bytes, kStepsChunk, encode_steps(rows.first(count)));
    rows = rows.subspan(count);
  }
}

}  // namespace

std::string create_run_file(const std::string& directory, const std::string& run_id) {
  std::error_code error;
  std::filesystem::create_directories(directory, error);
  if (error) throw Error("cannot create the folder " + directory + ": " + error.message());
  const std::string stem = directory + "/" + run_id + "." + file_name_part(host_name()) + "." +
                           std::to_string(::getpid());
  for (unsigned taken = 0;; ++taken) {
    std::string path = stem + (taken == 0 ? "" : "-" + std::to_string(taken));
    path += kFileSuffix;
    if (File::create(path)) return path;
  }
}

RunWriter::RunWriter(std::string path, const Identity& identity, std::uint64_t max_bytes)
    : path_(std::move(path)),
      opening_(file_header()),
      max_bytes_(max_bytes),
      compact_at_(max_bytes) {
  append_chunk(opening_, kProcessChunk, encode_identity(identity));
}

void RunWriter::append(const Delta& delta, const PathList& paths,
                       const std::optional<ProcessBasis>& basis, const Declarations& declared,
                       const Status& status) {
  std::string bytes = opening_;
  if (paths_written_twice_ < paths.size()) {
    append_chunk(bytes, kPathsChunk, encode_paths(paths, paths_written_twice_));
  }
  if (basis && (basis != basis_written_once_ || basis != basis_written_twice_)) {
    append_chunk(bytes, kBasisChunk, encode_basis(*basis));
  }
  if (declared != declared_once_ || declared != declared_twice_) {
    append_chunk(bytes, kDeclarationsChunk, encode_declarations(declared));
  }
  if (!delta.ledger.empty() || !delta.settlements.empty()) {
    append_chunk(bytes, kStatisticsChunk, encode_statistics(delta.ledger, delta.settlements));
  }
  append_steps(bytes, delta.rows.credits());
  append_steps(bytes, delta.rows.rows());
  append_chunk(bytes, kStatusChunk, encode_status(status));

  File file = File::for_writing(path_);
  // Removes what a failed write left behind, whose data is in `bytes` again.
  if (file.size() > size_) file.truncate(size_);
  file.write(size_, bytes);
  file.close();
  size_ += bytes.size();
  opening_.clear();
  basis_written_twice_ = std::exchange(basis_written_once_, basis);
  declared_twice_ = std::exchange(declared_once_, declared);
  paths_written_twice_ = std::exchange(paths_written_once_, paths.size());
}

void RunWriter::compact_if_due() {
  if (size_ <= compact_at_) return;
  compact_at_ = size_ + (max_bytes_ / 8);  // not at every flush, should it fail
  size_ = compact(path_, max_bytes_);
  // The statistics alone can be larger than a small limit.
  compact_at_ = std::max(max_bytes_, 2 * size_);
}

}  // namespace stepwatch::detail
