#include "vicinal/io/zip.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>
#if VICINAL_WITH_ZIP
#include <zip.h>
#include <zlib.h>
#endif

#include "vicinal/core/error.hpp"
#include "vicinal/core/host_memory.hpp"
#include "vicinal/io/byte_stream.hpp"
#include "vicinal/io/limits.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {

#if VICINAL_WITH_ZIP
namespace {

/// libzip on a file that is in memory. It reads through us, so that we see where a member lies.
class Unzipper {
 public:
  explicit Unzipper(const MappedFile& file) : file_(&file) {
    const auto serve = [](void* self, void* data, zip_uint64_t bytes, zip_source_cmd_t command) {
      return static_cast<Unzipper*>(self)->answer(command, data, bytes);
    };
    zip_source_t* source = zip_source_function_create(serve, this, nullptr);
    archive_.reset(zip_open_from_source(source, ZIP_RDONLY, nullptr));
    if (!archive_) zip_source_free(source);
    require(archive_ != nullptr);
  }

  zip_t* get() const { return archive_.get(); }
  /// After the last byte that was read.
  Index place() const { return place_; }

  void require(bool holds) const {
    if (!holds) file_->fail("the archive is cut short or damaged; copy it again");
  }

  zip_stat_t info(Index number) const {
    zip_stat_t facts{};
    require(zip_stat_index(get(), number, 0, &facts) == 0);
    return facts;
  }

 private:
  zip_int64_t answer(zip_source_cmd_t command, void* data, zip_uint64_t bytes) {
    const std::string_view text = file_->text();
    switch (command) {
      case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_SEEKABLE;
      case ZIP_SOURCE_STAT:
        *static_cast<zip_stat_t*>(data) = {.valid = ZIP_STAT_SIZE, .size = text.size()};
        return sizeof(zip_stat_t);
      case ZIP_SOURCE_READ: {
        const auto got = static_cast<Index>(text.copy(static_cast<char*>(data), bytes, place_));
        place_ += got;
        return got;
      }
      case ZIP_SOURCE_SEEK: {
        const Index wanted =
            zip_source_seek_compute_offset(place_, text.size(), data, bytes, nullptr);
        place_ = wanted < 0 ? place_ : wanted;
        return wanted < 0 ? -1 : 0;
      }
      case ZIP_SOURCE_TELL:
        return place_;
      default:
        return command == ZIP_SOURCE_ERROR ? -1 : 0;
    }
  }

  const MappedFile* file_;
  Index place_ = 0;
  std::unique_ptr<zip_t, void (*)(zip_t*)> archive_{nullptr, zip_discard};
};

}  // namespace

ZipFile::ZipFile(const Path& path, ReadObserver observer)
    : file_(unpacked(path, observer)), observer_(std::move(observer)) {
  const Unzipper zip(file_);
  for (Index number = 0; number < zip_get_num_entries(zip.get(), 0); ++number) {
    members_.push_back({zip.info(number).name, number});
  }
}

namespace {

/// Its reader may want only a part of the bytes, so they do not stay in memory for this.
[[maybe_unused]] uLong checksum_of(const Storage& bytes) {
  constexpr Index piece = Index{16} << 20;
  uLong sum = 0;
  for (Index first = 0; first < bytes.bytes; first += piece) {
    Storage own = bytes.from(first);
    own.bytes = std::min(own.bytes, piece);
    sum = crc32_z(sum, reinterpret_cast<const Bytef*>(own.data.get()), own.bytes);
    release_pages(own);
  }
  return sum;
}

}  // namespace

MappedFile ZipFile::open(const Member& member) const {
  const Unzipper zip(file_);
  const zip_stat_t info = zip.info(member.number);
  const bool is_packed = info.comp_method == ZIP_CM_DEFLATE;
  if (info.encryption_method != ZIP_EM_NONE || (info.comp_method != ZIP_CM_STORE && !is_packed)) {
    file_.fail(fmt::format(
        "{} is encrypted, or packed by another method than deflate; save it with numpy.savez",
        quote(member.name)));
  }
  zip.require(info.comp_size <= file_.text().size());
  if (info.size > info.comp_size * (is_packed ? best_deflate_ratio : 1)) {
    file_.fail(fmt::format("{} declares {} bytes, more than its {} can hold; copy the file again",
                           quote(member.name), info.size, info.comp_size));
  }
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> stream(
      zip_fopen_index(zip.get(), member.number, 0), zip_fclose);
  zip.require(stream != nullptr);
  const auto size = static_cast<Index>(info.size);
  Storage bytes{allocate_host(is_packed ? size : 1), size, Device::cpu()};
  for (Index done = 0; done < (is_packed ? size : std::min<Index>(size, 1));) {
    const Index got = zip_fread(stream.get(), bytes.data.get() + done,
                                is_packed ? std::min<Index>(size - done, 1 << 24) : 1);
    zip.require(got > 0);
    done += got;
    if (is_packed) {
      observer_.progress(path(), static_cast<double>(done) / static_cast<double>(size));
    }
  }
  // A member that is not packed is used where it lies, which its first byte has shown.
  if (!is_packed && size > 0) {
    zip.require(zip.place() - 1 <= std::ssize(file_.text()) - size);
    bytes.data = file_.storage().from(zip.place() - 1).data;
  }
#ifndef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION  // a fuzzer would never get past this
  zip.require(checksum_of(bytes) == info.crc);
#endif
  return {path().string() + ":" + member.name, bytes};
}
#else
ZipFile::ZipFile(const Path& path, ReadObserver observer)
    : file_(path), observer_(std::move(observer)) {
  throw Error(
      fmt::format("{} is a zip archive, and Vicinal was built without libzip; install "
                  "libzip-dev, or conda-forge's libzip, and build it again",
                  path.string()));
}

MappedFile ZipFile::open(const Member& member) const {
  file_.fail("it has no member " + quote(member.name));
}
#endif

}  // namespace vicinal
