#pragma once

#include "vicinal/io/mapped_file.hpp"

namespace vicinal {

/// Keeps other writers from a file or folder, until it is destroyed or its process dies. On a file
/// system without locks it does nothing.
class WriteLock {
 public:
  /// Opens `path` with these flags of open(2). Errors name `shown`.
  WriteLock(const Path& path, int flags, const Path& shown);
  /// Of a folder, which it creates if need be.
  explicit WriteLock(const Path& folder);
  WriteLock(const WriteLock&) = delete;
  WriteLock& operator=(const WriteLock&) = delete;
  ~WriteLock();

  int descriptor() const { return descriptor_; }

 private:
  int descriptor_ = -1;
};

/// With its parents. Errors name `shown`.
void make_folder(const Path& folder, const Path& shown);

}  // namespace vicinal
