#include "vicinal/io/byte_stream.hpp"

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>
#include <vector>

#include <fmt/format.h>
#include <zlib.h>

#include "vicinal/core/host_memory.hpp"
#include "vicinal/io/limits.hpp"

namespace vicinal {

ByteStream::ByteStream(Path path)
    : path_(std::move(path)),
      bytes_on_disk_(size_of_file(path_)),
      file_(gzopen(path_.c_str(), "rbe"), gzclose_r) {
  if (!file_) fail_to_read(path_, errno);
  gzbuffer(file_.get(), 1 << 16);
  is_packed_ = gzdirect(file_.get()) == 0;
}

double ByteStream::fraction_read() const {
  return std::min(1.0, static_cast<double>(gzoffset(file_.get())) /
                           static_cast<double>(std::max<Index>(bytes_on_disk_, 1)));
}

Index ByteStream::read(char* to, Index count) {
  const Index got = unpack(to, count);
  if (is_packed_ && !has_looked_ahead_) look_ahead();
  return got;
}

/// Parsing up to the limit would take long, and memory might run out first. So where a stretch is
/// packed more tightly than the limit allows, the whole file is unpacked to nowhere beforehand.
void ByteStream::look_ahead() {
  constexpr Index stretch = Index{1} << 18;
  if (given_ - given_before_ < stretch) return;
  const Index taken = gzoffset(file_.get());
  const Index packed = taken - std::exchange(taken_before_, taken);
  if (given_ - std::exchange(given_before_, given_) <= most_packing * packed) return;
  has_looked_ahead_ = true;
  if (best_deflate_ratio * bytes_on_disk_ <= freely_unpacked_bytes) return;
  ByteStream ahead(path_);
  for (std::string piece(stretch, 0); ahead.unpack(piece.data(), stretch) == stretch;) {
  }
}

Index ByteStream::unpack(char* to, Index count) {
  const auto got = static_cast<Index>(gzfread(to, 1, count, file_.get()));
  int status = Z_OK;
  gzerror(file_.get(), &status);
  if (status == Z_ERRNO) fail_to_read(path_, errno);
  if (status != Z_OK) {
    fail_in(path_, fmt::format("its gzip data is {}; copy the file again",
                               status == Z_BUF_ERROR ? "cut short" : "damaged"));
  }
  given_ += got;
  if (const Index taken = gzoffset(file_.get());
      is_packed_ && given_ > std::max(freely_unpacked_bytes, most_packing * taken)) {
    fail_in(path_, fmt::format("its first {} unpack to {}, and the limit is {} times their size; "
                               "if that is meant, unpack it with gunzip",
                               format_bytes(taken), format_bytes(given_), most_packing));
  }
  return got;
}

std::string head_of(const Path& path) {
  if (is_parted_table(path)) return "PAR1\x15";
  std::string head(16, 0);
  head.resize(ByteStream(path).read(head.data(), std::ssize(head)));
  return head;
}

MappedFile unpacked(const Path& path, const ReadObserver& observer) {
  ByteStream stream(path);
  if (!stream.is_packed()) return MappedFile(path);
  // gzip does not know its size beyond 4 GB. Each piece is given back once it has been copied.
  constexpr Index piece_bytes = Index{16} << 20;
  std::vector<std::shared_ptr<std::byte>> pieces;
  Index bytes = 0;
  while (bytes == std::ssize(pieces) * piece_bytes) {
    require_host_bytes(bytes + piece_bytes);
    std::byte* piece =
        pieces.emplace_back(allocate_pages(piece_bytes, bytes > 0 ? Pages::huge : Pages::small))
            .get();
    bytes += stream.read(reinterpret_cast<char*>(piece), piece_bytes);
    observer.progress(path, stream.fraction_read());
  }
  const Storage whole{allocate_host(bytes), bytes, Device::cpu()};
  for (Index first = 0; auto& piece : pieces) {
    std::copy_n(piece.get(), std::min(piece_bytes, bytes - first), whole.data.get() + first);
    piece.reset();
    first += piece_bytes;
  }
  return {path, whole};
}

}  // namespace vicinal
