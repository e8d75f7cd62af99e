// Zip archives as NumPy writes them, which libzip reads.
#pragma once

#include <string>
#include <vector>

#include "vicinal/io/observer.hpp"

namespace vicinal {

class ZipFile {
 public:
  struct Member {
    std::string name;
    Index number;
  };

  explicit ZipFile(const Path& path, ReadObserver observer = {});

  const Path& path() const { return file_.path(); }
  const std::vector<Member>& members() const { return members_; }
  /// Checked against its checksum, and mapped if it is not packed. Errors call it PATH:NAME.
  MappedFile open(const Member& member) const;

 private:
  MappedFile file_;
  ReadObserver observer_;
  std::vector<Member> members_;
};

inline constexpr std::string_view zip_magic = "PK\x03\x04";

}  // namespace vicinal
