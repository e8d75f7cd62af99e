#pragma once

#include <list>
#include <memory>
#include <string_view>

#include "vicinal/io/lock.hpp"

struct gzFile_s;

namespace vicinal {

/// A file that appears whole or not at all: it is written beside its place, and moved there by
/// `commit`. Open it before long work, so that a bad path is found at once.
class OutputFile {
 public:
  /// Creates missing folders on the way. A name that ends in .gz is packed.
  explicit OutputFile(Path path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  const Path& path() const { return path_; }

  void write(std::string_view bytes);
  /// The elements of a contiguous host tensor.
  void write(const Tensor& tensor);
  /// Waits until all is on the disk, so that `commit` needs no more room.
  void finish();
  void commit();

 private:
  friend class OutputSet;

  Path path_;
  Path partial_;
  WriteLock lock_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
  bool is_held_ = false;  ///< by a set, which commits it
  bool is_committed_ = false;
};

/// Files that belong together: none takes an old one's place until all are whole.
class OutputSet {
 public:
  /// Its own `commit` only finishes it.
  OutputFile& add(const Path& path);
  /// In the order in which they were added.
  void commit();

 private:
  std::list<OutputFile> files_;
};

/// Where an output lies until it is whole. The next writer takes over what a killed one left.
Path partial_path(const Path& path);

/// Makes a change to the names in a folder outlast a power cut.
void sync_folder(const Path& folder);

/// Throws the Error for errno.
[[noreturn]] void fail_to_write(const Path& path);

/// Throws an InputError if something would be lost by writing there.
void require_free(const Path& path);

}  // namespace vicinal
