#include "vicinal/io/mapped_file.hpp"

#include <cerrno>
#include <system_error>
#include <utility>

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include "vicinal/core/error.hpp"
#include "vicinal/core/host_memory.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {

MappedFile::MappedFile(Path path) : path_(std::move(path)) {
  std::error_code error;
  const auto status = std::filesystem::status(path_, error);
  if (status.type() == std::filesystem::file_type::not_found) {
    fail("there is no such file; check the path");
  }
  if (!error && !is_regular_file(status)) fail("this is not a regular file; name a file on disk");
  const auto bytes = error ? 0 : static_cast<Index>(std::filesystem::file_size(path_, error));
  if (error) fail(fmt::format("it cannot be read ({})", error.message()));
  if (bytes == 0) {
    storage_ = {allocate_host(0), 0, Device::cpu()};
    return;
  }

  const int descriptor = open(path_.c_str(), O_RDONLY | O_CLOEXEC);
  void* data = descriptor < 0 ? MAP_FAILED
                              : mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                                     MAP_PRIVATE | MAP_NORESERVE, descriptor, 0);
  error.assign(errno, std::generic_category());
  if (descriptor >= 0) close(descriptor);
  if (data == MAP_FAILED) fail(fmt::format("it cannot be read ({})", error.message()));
  storage_ = {{static_cast<std::byte*>(data), [bytes](std::byte* start) { munmap(start, bytes); }},
              bytes,
              Device::cpu()};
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

std::string extension_of(const Path& path) {
  return lower_case(path.extension().string());
}

}  // namespace vicinal
