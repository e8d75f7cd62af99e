#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "vicinal/core/tensor.hpp"

namespace vicinal {

using Path = std::filesystem::path;

/// A file's bytes, mapped into memory. Writes to them stay private to this process.
class MappedFile {
 public:
  explicit MappedFile(Path path);

  const Path& path() const { return path_; }
  const Storage& storage() const { return storage_; }
  std::string_view text() const;

  /// Throws an InputError that names this file.
  [[noreturn]] void fail(std::string_view cause) const;

 private:
  Path path_;
  Storage storage_;
};

/// Throws the InputError "PATH: cause".
[[noreturn]] void fail_in(const Path& path, std::string_view cause);

/// The path's extension in lower case, with its dot.
std::string extension_of(const Path& path);

}  // namespace vicinal
