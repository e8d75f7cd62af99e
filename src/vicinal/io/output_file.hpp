#pragma once

#include <cstdio>
#include <string_view>

#include "vicinal/io/mapped_file.hpp"

namespace vicinal {

/// A file that appears whole or not at all: it is written beside its place, and moved there by
/// `commit`. Open it before long work, so that a bad path is found at once.
class OutputFile {
 public:
  /// Creates missing folders on the way.
  explicit OutputFile(Path path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  const Path& path() const { return path_; }

  void write(std::string_view bytes);
  /// The elements of a contiguous host tensor.
  void write(const Tensor& tensor);
  void commit();

 private:
  [[noreturn]] void fail() const;

  Path path_;
  Path temporary_;
  std::FILE* file_ = nullptr;
};

}  // namespace vicinal
