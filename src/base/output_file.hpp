// A file that takes the place of its target only once it is whole.
#pragma once

#include <stepwatch/detail/api.h>

#include <string>
#include <string_view>

#include "base/non_copyable.hpp"

namespace stepwatch::detail {

// A pipe, a device or the standard output is written as it is. Every failure throws an Error that
// names the target.
class STEPWATCH_API OutputFile : NonCopyable {
 public:
  explicit OutputFile(std::string target);
  // Unless it was committed, leaves the target as it was.
  ~OutputFile();

  void append(std::string_view text);
  void commit();
  // For a writer that does not append.
  [[nodiscard]] int descriptor() const { return descriptor_; }

 private:
  void open_beside_target();
  void write_buffer();
  [[noreturn]] void fail(int code) const;

  std::string target_;
  std::string final_;      // the target, through its links
  std::string temporary_;  // empty when there is nothing to remove
  std::string buffer_;
  int descriptor_ = -1;
};

void replace_file(const std::string& target, std::string_view text);

}  // namespace stepwatch::detail
