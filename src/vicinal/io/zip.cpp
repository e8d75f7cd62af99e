// The offsets of the fields are those of PKWARE's APPNOTE, sections 4.3 and 4.5.3.
#include "vicinal/io/zip.hpp"

#include <algorithm>
#include <cstring>
#include <memory>
#include <utility>

#include <fmt/format.h>
#include <zlib.h>

#include "vicinal/core/host_memory.hpp"
#include "vicinal/io/byte_stream.hpp"
#include "vicinal/io/limits.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

constexpr Index stored = 0;
constexpr Index deflated = 8;
constexpr Index encrypted = -1;
constexpr Index is_in_zip64 = 0xffffffff;

}  // namespace

ZipFile::ZipFile(const Path& path, ReadObserver observer)
    : file_(unpacked(path, observer)), observer_(std::move(observer)) {
  // The last record may be followed by a comment of up to 64 kB.
  const Index tail = std::max<Index>(file_.storage().bytes - (1 << 17), 0);
  const auto found = file_.text().substr(tail).rfind("PK\x05\x06");
  if (found == std::string_view::npos) reject();
  const Index end = tail + static_cast<Index>(found);
  Index count = number_at(end + 10, 2);
  Index offset = number_at(end + 16, 4);
  if (end >= 20 && bytes_at(end - 20, 4) == "PK\x06\x07") {
    const Index wide_end = number_at(end - 12, 8);
    if (bytes_at(wide_end, 4) != "PK\x06\x06") reject();
    count = number_at(wide_end + 32, 8);
    offset = number_at(wide_end + 48, 8);
  }
  while (std::ssize(members_) < count) offset = read_member(offset);
}

std::string_view ZipFile::bytes_at(Index offset, Index count) const {
  if (count > file_.storage().bytes - offset) reject();
  return file_.text().substr(offset, count);
}

Index ZipFile::number_at(Index offset, Index bytes) const {
  Index number = 0;
  std::memcpy(&number, bytes_at(offset, bytes).data(), bytes);
  if (number < 0) reject();
  return number;
}

Index ZipFile::read_member(Index offset) {
  if (bytes_at(offset, 4) != "PK\x01\x02") reject();
  const Index name_bytes = number_at(offset + 28, 2);
  Member member{.name = std::string(bytes_at(offset + 46, name_bytes)),
                .method = number_at(offset + 8, 2) % 2 == 1 ? encrypted : number_at(offset + 10, 2),
                .checksum = static_cast<std::uint32_t>(number_at(offset + 16, 4)),
                .packed_bytes = number_at(offset + 20, 4),
                .bytes = number_at(offset + 24, 4),
                .offset = number_at(offset + 42, 4)};
  const Index extras_end = offset + 46 + name_bytes + number_at(offset + 30, 2);
  for (Index at = offset + 46 + name_bytes; at + 4 <= extras_end; at += 4 + number_at(at + 2, 2)) {
    if (number_at(at, 2) != 1) continue;
    for (Index next = at + 4;
         Index* field : {&member.bytes, &member.packed_bytes, &member.offset}) {
      if (*field == is_in_zip64) *field = number_at(std::exchange(next, next + 8), 8);
    }
  }
  members_.push_back(std::move(member));
  return extras_end + number_at(offset + 32, 2);
}

MappedFile ZipFile::open(const Member& member) const {
  if (member.method != stored && member.method != deflated) {
    file_.fail(
        fmt::format("{} is encrypted, or packed by another method than deflate; save it "
                    "with numpy.savez",
                    quote(member.name)));
  }
  if (bytes_at(member.offset, 4) != zip_magic) reject();
  const Index first =
      member.offset + 30 + number_at(member.offset + 26, 2) + number_at(member.offset + 28, 2);
  const std::string_view packed = bytes_at(first, member.packed_bytes);
  if (member.bytes > member.packed_bytes * (member.method == stored ? 1 : best_deflate_ratio)) {
    file_.fail(fmt::format("{} declares {} bytes, more than its {} can hold; copy the file again",
                           quote(member.name), member.bytes, member.packed_bytes));
  }
  Storage bytes =
      member.method == stored ? file_.storage().from(first) : inflate_member(member, packed);
  bytes.bytes = member.bytes;
#ifndef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION  // a fuzzer would never get past this
  if (crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data.get()), bytes.bytes) !=
      member.checksum) {
    reject();
  }
#endif
  return {path().string() + ":" + member.name, bytes};
}

Storage ZipFile::inflate_member(const Member& member, std::string_view packed) const {
  const Storage bytes{allocate_host(member.bytes), member.bytes, Device::cpu()};
  z_stream stream{.next_in = reinterpret_cast<const Bytef*>(packed.data()),
                  .next_out = reinterpret_cast<Bytef*>(bytes.data.get())};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> ends(&stream, inflateEnd);
  constexpr uLong step = 1 << 24;
  int status = Z_OK;
  while (status == Z_OK) {
    stream.avail_in = std::min(step, packed.size() - stream.total_in);
    stream.avail_out = std::min(step, member.bytes - stream.total_out);
    status = inflate(&stream, Z_NO_FLUSH);
    observer_.progress(path(), static_cast<double>(stream.total_in) /
                                   static_cast<double>(std::max<Index>(member.packed_bytes, 1)));
  }
  if (status != Z_STREAM_END || std::cmp_not_equal(stream.total_out, member.bytes)) reject();
  return bytes;
}

void ZipFile::reject() const {
  file_.fail("the archive is cut short or damaged; copy it again");
}

}  // namespace vicinal
