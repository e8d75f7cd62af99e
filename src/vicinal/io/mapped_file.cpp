#include "vicinal/io/mapped_file.hpp"

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "vicinal/core/error.hpp"
#include "vicinal/core/host_memory.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

struct Unmap {
  Index bytes;

  void operator()(std::byte* start) const { munmap(start, bytes); }
};

[[noreturn]] void refuse_disk_bytes(const Path& folder, Index bytes, std::string_view cause) {
  throw MemoryError(
      fmt::format("{} fit neither in memory nor in '{}' ({}); set XDG_CACHE_HOME to a folder with "
                  "room, or use a smaller model",
                  format_bytes(bytes), folder.string(), cause));
}

}  // namespace

bool is_mapped(const Storage& storage) {
  return std::get_deleter<Unmap>(storage.data) != nullptr;
}

void release_pages(const Storage& bytes) {
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  void* first = bytes.data.get();
  auto size = static_cast<std::size_t>(bytes.bytes);
  if (!is_mapped(bytes) || std::align(page, page, first, size) == nullptr) return;
  madvise(first, size / page * page, MADV_DONTNEED);
}

MappedFile::MappedFile(Path path) : path_(std::move(path)) {
  const Index bytes = size_of_file(path_);
  if (bytes == 0) {
    storage_ = {allocate_host(0), 0, Device::cpu()};
    return;
  }

  const int descriptor = open(path_.c_str(), O_RDONLY | O_CLOEXEC);
  void* data = descriptor < 0 ? MAP_FAILED
                              : mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                                     MAP_PRIVATE | MAP_NORESERVE, descriptor, 0);
  const int error = errno;
  if (descriptor >= 0) close(descriptor);
  if (data == MAP_FAILED) fail_to_read(path_, error);
  storage_ = {{static_cast<std::byte*>(data), Unmap{bytes}}, bytes, Device::cpu()};
}

void require_disk_bytes(const Path& folder, Index bytes) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  const std::filesystem::space_info disk = std::filesystem::space(folder, error);
  if (error) refuse_disk_bytes(folder, bytes, error.message());
  const std::uintmax_t for_others = std::min<std::uintmax_t>(disk.capacity / 20, 1'000'000'000);
  const auto room = static_cast<Index>(disk.available - std::min(disk.available, for_others));
  if (bytes > room) refuse_disk_bytes(folder, bytes, "it can spare " + format_bytes(room));
}

Storage map_zeros(const Path& folder, Index bytes) {
  // An allocation that is too large takes every free block before it fails.
  require_disk_bytes(folder, bytes);
  std::string name = folder / "table-XXXXXX";
  const int descriptor = mkostemp(name.data(), O_CLOEXEC);
  // All blocks at once, since a write that found the disk full would end the process.
  int error =
      descriptor < 0 || unlink(name.c_str()) != 0 ? errno : posix_fallocate(descriptor, 0, bytes);
  void* data = error != 0 ? nullptr
                          : mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  if (data == MAP_FAILED) error = errno;
  if (descriptor >= 0) close(descriptor);
  if (error != 0) refuse_disk_bytes(folder, bytes, std::generic_category().message(error));
  return {{static_cast<std::byte*>(data), Unmap{bytes}}, bytes, Device::cpu()};
}

std::string_view MappedFile::text() const {
  return {reinterpret_cast<const char*>(storage_.data.get()),
          static_cast<std::size_t>(storage_.bytes)};
}

void MappedFile::fail(std::string_view cause) const {
  fail_in(path_, cause);
}

void fail_in(const Path& path, std::string_view cause) {
  throw InputError(fmt::format("{}: {}", path.string(), cause));
}

void fail_to_read(const Path& path, int error) {
  fail_in(path, fmt::format("it cannot be read ({})", std::generic_category().message(error)));
}

Index size_of_file(const Path& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) {
    if (errno == ENOENT || errno == ENOTDIR) fail_in(path, "there is no such file; check the path");
    fail_to_read(path, errno);
  }
  if (!S_ISREG(status.st_mode)) fail_in(path, "this is not a regular file; name a file on disk");
  return status.st_size;
}

bool is_there(const Path& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

bool is_folder(const Path& path) {
  std::error_code ignored;
  return std::filesystem::is_directory(path, ignored) && !is_parted_table(path);
}

bool is_parted_table(const Path& path) {
  std::error_code ignored;
  return extension_of(path.has_filename() ? path : path.parent_path()) == ".parquet" &&
         std::filesystem::is_directory(path, ignored);
}

bool is_same_file(const Path& a, const Path& b) {
  std::error_code ignored;
  return std::filesystem::equivalent(a, b, ignored);
}

std::string extension_of(const Path& path) {
  return lower_case((is_named_gzip(path) ? path.stem() : path).extension().string());
}

bool is_named_gzip(const Path& path) {
  return lower_case(path.extension().string()) == ".gz";
}

}  // namespace vicinal
