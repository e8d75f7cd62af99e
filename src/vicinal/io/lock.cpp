#include "vicinal/io/lock.hpp"

#include <cerrno>
#include <system_error>

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "vicinal/core/error.hpp"

namespace vicinal {
namespace {

[[noreturn]] void fail_to_create(const Path& path, int error) {
  const std::string cause = std::generic_category().message(error);
  if (error == ENOSPC || error == EDQUOT) {
    throw Error(fmt::format("{}: it cannot be created ({}); make room", path.string(), cause));
  }
  fail_in(path, fmt::format("it cannot be created ({}); choose another place", cause));
}

Path made(const Path& folder) {
  make_folder(folder, folder);
  return folder;
}

bool still_names(const Path& path, int descriptor) {
  struct stat named{};
  struct stat held{};
  return stat(path.c_str(), &named) == 0 && fstat(descriptor, &held) == 0 &&
         named.st_ino == held.st_ino;
}

}  // namespace

void make_folder(const Path& folder, const Path& shown) {
  std::error_code error;
  if (!folder.empty()) std::filesystem::create_directories(folder, error);
  if (error) fail_to_create(shown, error.value());
}

WriteLock::WriteLock(const Path& path, int flags, const Path& shown)
    : descriptor_(open(path.c_str(), flags | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) fail_to_create(shown, errno);
  const bool is_taken = flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  // The last holder may have moved the file away between our opening and locking it.
  if (!is_taken && still_names(path, descriptor_)) return;
  close(descriptor_);
  fail_in(shown, "another run is writing there; wait for it, or choose another place");
}

WriteLock::WriteLock(const Path& folder)
    : WriteLock(made(folder), O_RDONLY | O_DIRECTORY, folder) {}

WriteLock::~WriteLock() {
  close(descriptor_);
}

}  // namespace vicinal
