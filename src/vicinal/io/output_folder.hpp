#pragma once

#include <vector>

#include "vicinal/io/lock.hpp"

namespace vicinal {

/// A folder that appears whole or not at all, in place of any that is there. Only one that is there
/// and empty is kept, since it may be a mount or a shell's own: the files then move in one by one.
class OutputFolder {
 public:
  explicit OutputFolder(const Path& path);
  OutputFolder(const OutputFolder&) = delete;
  OutputFolder& operator=(const OutputFolder&) = delete;
  ~OutputFolder();

  /// Where to write the file of this name.
  Path operator/(const Path& name) const { return partial_ / name; }

  /// `last` is a file without which the others are not taken for the whole.
  void commit(const Path& last);

 private:
  Path path_;
  bool moves_in_;
  Path partial_;
  WriteLock lock_;
  bool is_renamed_ = false;
};

/// What a folder holds, but for what a killed writer left.
std::vector<Path> files_in(const Path& folder);

}  // namespace vicinal
