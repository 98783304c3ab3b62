#include "base/output_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <filesystem>
#include <stepwatch/error.hpp>
#include <system_error>
#include <utility>

#include "base/text.hpp"

namespace stepwatch::detail {
namespace {

constexpr std::size_t kOutputBufferBytes = std::size_t{256} << 10U;
constexpr int kMostLinksFollowed = 40;

bool is_standard_output(const struct stat& status) {
  struct stat output{};
  return ::fstat(STDOUT_FILENO, &output) == 0 && output.st_dev == status.st_dev &&
         output.st_ino == status.st_ino;
}

// Not canonical(), which fails on a link to a file that is yet to be made.
std::filesystem::path through_links(std::filesystem::path path) {
  for (int left = kMostLinksFollowed; left > 0; --left) {
    std::error_code is_no_link;
    const std::filesystem::path next = std::filesystem::read_symlink(path, is_no_link);
    if (is_no_link) break;
    path = path.parent_path() / next;
  }
  return path;
}

}  // namespace

OutputFile::OutputFile(std::string target) : target_(std::move(target)) {
  if (target_.empty()) throw Error("cannot write to an empty path");
  struct stat status{};
  const bool exists = ::stat(target_.c_str(), &status) == 0;
  if (!exists && errno != ENOENT) fail(errno);
  if (exists && is_standard_output(status)) {
    descriptor_ = ::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
  } else if (exists && !S_ISREG(status.st_mode)) {
    descriptor_ = ::open(target_.c_str(), O_WRONLY | O_CLOEXEC);
  } else {
    open_beside_target();
    if (exists && descriptor_ >= 0) ::fchmod(descriptor_, status.st_mode & 0777U);
  }
  if (descriptor_ < 0) fail(errno);
}

void OutputFile::open_beside_target() {
  static std::atomic<unsigned> serial{0};
  const std::filesystem::path final = through_links(target_);
  final_ = final;
  // Its suffix is not the target's, or a tool that watches the folder would read it.
  do {
    temporary_ = final.parent_path() / (".stepwatch-" + std::to_string(::getpid()) + "-" +
                                        std::to_string(serial++) + ".tmp");
    descriptor_ = ::open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  } while (descriptor_ < 0 && errno == EEXIST);
}

OutputFile::~OutputFile() {
  if (descriptor_ >= 0) ::close(descriptor_);
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

void OutputFile::fail(int code) const {
  throw Error("cannot write " + printable(target_) + ": " + std::generic_category().message(code));
}

void OutputFile::append(std::string_view text) {
  buffer_ += text;
  if (buffer_.size() >= kOutputBufferBytes) write_buffer();
}

void OutputFile::write_buffer() {
  for (std::size_t done = 0; done < buffer_.size();) {
    const ssize_t written = ::write(descriptor_, buffer_.data() + done, buffer_.size() - done);
    if (written < 0 && errno != EINTR) fail(errno);
    if (written > 0) done += static_cast<std::size_t>(written);
  }
  buffer_.clear();
}

void OutputFile::commit() {
  write_buffer();
  if (::close(std::exchange(descriptor_, -1)) != 0 && errno != EINTR) fail(errno);
  if (!temporary_.empty() && ::rename(temporary_.c_str(), final_.c_str()) != 0) fail(errno);
  temporary_.clear();
}

void replace_file(const std::string& target, std::string_view text) {
  OutputFile file(target);
  file.append(text);
  file.commit();
}

}  // namespace stepwatch::detail
