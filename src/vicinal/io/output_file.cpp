#include "vicinal/io/output_file.hpp"

#include <cerrno>
#include <cstdlib>
#include <system_error>
#include <utility>

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>
#include <zlib.h>

#include "vicinal/core/error.hpp"

namespace vicinal {
namespace {

Path prepared(Path path) {
  std::error_code ignored;
  if (is_there(path) && !std::filesystem::is_regular_file(path, ignored)) {
    fail_in(path, "this exists and is not a regular file; choose another name");
  }
  make_folder(path.parent_path(), path);
  return path;
}

}  // namespace

OutputFile::OutputFile(Path path)
    : path_(prepared(std::move(path))),
      partial_(partial_path(path_)),
      lock_(partial_, O_WRONLY | O_CREAT | O_NOFOLLOW, path_),
      file_(gzdopen(dup(lock_.descriptor()), is_named_gzip(path_) ? "w4" : "wT"), gzclose_w) {
  if (!file_ || ftruncate(lock_.descriptor(), 0) != 0) fail_to_write(path_);
  gzbuffer(file_.get(), 1 << 16);
}

OutputFile::~OutputFile() {
  if (!is_committed_) unlink(partial_.c_str());
}

void OutputFile::write(std::string_view bytes) {
  if (!bytes.empty() && gzfwrite(bytes.data(), 1, bytes.size(), file_.get()) != bytes.size()) {
    fail_to_write(path_);
  }
}

void OutputFile::write(const Tensor& tensor) {
  if (tensor.device().is_gpu() || !tensor.is_contiguous()) {
    throw InputError("only a contiguous tensor in host memory can be written; download it first");
  }
  write({reinterpret_cast<const char*>(tensor.storage().data.get()),
         static_cast<std::size_t>(tensor.size() * size_of(tensor.dtype()))});
}

void OutputFile::finish() {
  if (!file_) return;
  if (gzclose_w(file_.release()) != Z_OK || fsync(lock_.descriptor()) != 0) fail_to_write(path_);
}

void OutputFile::commit() {
  finish();
  if (is_held_) return;
  if (std::rename(partial_.c_str(), path_.c_str()) != 0) fail_to_write(path_);
  is_committed_ = true;
  sync_folder(path_.parent_path());
}

OutputFile& OutputSet::add(const Path& path) {
  OutputFile& file = files_.emplace_back(path);
  file.is_held_ = true;
  return file;
}

void OutputSet::commit() {
  for (OutputFile& file : files_) file.finish();
  for (OutputFile& file : files_) {
    file.is_held_ = false;
    file.commit();
  }
}

Path partial_path(const Path& path) {
  // A name has at most 255 bytes.
  return path.parent_path() / fmt::format(".{}.partial", path.filename().string().substr(0, 240));
}

void sync_folder(const Path& folder) {
  // Not every file system can, and the output is whole either way.
  const int descriptor = open(folder.empty() ? "." : folder.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return;
  fsync(descriptor);
  close(descriptor);
}

void fail_to_write(const Path& path) {
  const std::string cause = std::generic_category().message(errno);
  throw Error(fmt::format("{}: writing failed ({}); make room or choose another place",
                          path.string(), cause));
}

void require_free(const Path& path) {
  std::error_code ignored;
  if (is_there(path) && !std::filesystem::is_empty(path, ignored)) {
    fail_in(path, "this already exists; choose another name, or add --overwrite");
  }
}

}  // namespace vicinal
