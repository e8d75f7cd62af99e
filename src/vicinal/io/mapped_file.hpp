#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

#include "vicinal/core/tensor.hpp"

namespace vicinal {

using Path = std::filesystem::path;

/// A file's bytes, mapped into memory. Writes to them stay private to this process.
class MappedFile {
 public:
  explicit MappedFile(Path path);
  /// Bytes that are in memory already, and what errors are to call them.
  MappedFile(Path path, Storage bytes) : path_(std::move(path)), storage_(std::move(bytes)) {}

  const Path& path() const { return path_; }
  const Storage& storage() const { return storage_; }
  std::string_view text() const;

  /// Throws an InputError that names this file.
  [[noreturn]] void fail(std::string_view cause) const;

 private:
  Path path_;
  Storage storage_;
};

/// Makes the folder. Throws a MemoryError unless its disk can take `bytes` more and still serve
/// other programs.
void require_disk_bytes(const Path& folder, Index bytes);

/// Zeros in a file of the folder that has no name, and so ends with them. The system keeps in
/// memory what it has room for. Throws a MemoryError if the disk has none.
Storage map_zeros(const Path& folder, Index bytes);

/// Whether the bytes are those of either kind of file.
bool is_mapped(const Storage& storage);

/// Of a mapped file's bytes that were only read: they leave this process's memory until their next
/// use. Other bytes are left alone.
void release_pages(const Storage& bytes);

/// Throws the InputError "PATH: cause".
[[noreturn]] void fail_in(const Path& path, std::string_view cause);

/// The same for an errno.
[[noreturn]] void fail_to_read(const Path& path, int error);

/// Throws an InputError unless it is a regular file.
Index size_of_file(const Path& path);

/// False also where the system will not say.
bool is_there(const Path& path);
bool is_folder(const Path& path);
/// A directory NAME.parquet, as Spark and Dask write one table. It counts as a file.
bool is_parted_table(const Path& path);
bool is_same_file(const Path& a, const Path& b);

/// The path's extension before any .gz, in lower case and with its dot.
std::string extension_of(const Path& path);
bool is_named_gzip(const Path& path);

}  // namespace vicinal
