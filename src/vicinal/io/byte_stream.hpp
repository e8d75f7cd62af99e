// Files that may be packed with gzip, which is known by its content.
#pragma once

#include <memory>
#include <string>

#include "vicinal/io/observer.hpp"

struct gzFile_s;

namespace vicinal {

/// A file's bytes in order, unpacked.
class ByteStream {
 public:
  explicit ByteStream(Path path);

  const Path& path() const { return path_; }
  bool is_packed() const { return is_packed_; }
  Index bytes_on_disk() const { return bytes_on_disk_; }
  double fraction_read() const;

  /// Gives less than `count` only at the end.
  Index read(char* to, Index count);

 private:
  Index unpack(char* to, Index count);
  void look_ahead();

  Path path_;
  Index bytes_on_disk_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
  bool is_packed_ = false;
  Index given_ = 0;
  Index given_before_ = 0;  ///< when the packing was last measured
  Index taken_before_ = 0;
  bool has_looked_ahead_ = false;
};

/// The first bytes, by which a format is known.
std::string head_of(const Path& path);

/// The whole file: mapped if it is plain, and unpacked into memory if not.
MappedFile unpacked(const Path& path, const ReadObserver& observer = {});

}  // namespace vicinal
