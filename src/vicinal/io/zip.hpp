// Zip archives, as far as NumPy writes them: stored or deflated, of any size.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "vicinal/io/observer.hpp"

namespace vicinal {

class ZipFile {
 public:
  struct Member {
    std::string name;
    Index method = 0;
    std::uint32_t checksum = 0;
    Index packed_bytes = 0;
    Index bytes = 0;
    Index offset = 0;  ///< of its own header
  };

  explicit ZipFile(const Path& path, ReadObserver observer = {});

  const Path& path() const { return file_.path(); }
  const std::vector<Member>& members() const { return members_; }
  /// Checked against its checksum. Errors call it PATH:NAME.
  MappedFile open(const Member& member) const;

 private:
  std::string_view bytes_at(Index offset, Index count) const;
  Index number_at(Index offset, Index bytes) const;
  /// Gives where the next one starts.
  Index read_member(Index offset);
  Storage inflate_member(const Member& member, std::string_view packed) const;
  [[noreturn]] void reject() const;

  MappedFile file_;
  ReadObserver observer_;
  std::vector<Member> members_;
};

inline constexpr std::string_view zip_magic = "PK\x03\x04";

}  // namespace vicinal
