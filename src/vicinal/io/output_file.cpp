#include "vicinal/io/output_file.hpp"

#include <cerrno>
#include <system_error>
#include <utility>

#include <fmt/format.h>
#include <unistd.h>

#include "vicinal/core/error.hpp"

namespace vicinal {

OutputFile::OutputFile(Path path)
    : path_(std::move(path)),
      temporary_(path_.parent_path() / fmt::format(".{}.{}", path_.filename().string(), getpid())) {
  std::error_code error;
  const auto status = std::filesystem::status(path_, error);
  if (exists(status) && !is_regular_file(status)) {
    fail_in(path_, "this exists and is not a regular file; choose another name");
  }
  error.clear();
  if (path_.has_parent_path()) std::filesystem::create_directories(path_.parent_path(), error);
  if (!error) {
    file_ = std::fopen(temporary_.c_str(), "wbe");
    if (file_ == nullptr) error.assign(errno, std::generic_category());
  }
  if (error) {
    fail_in(path_, fmt::format("it cannot be created ({}); choose another place", error.message()));
  }
}

OutputFile::~OutputFile() {
  if (file_ != nullptr) std::fclose(file_);
  std::error_code ignored;
  std::filesystem::remove(temporary_, ignored);
}

void OutputFile::write(std::string_view bytes) {
  if (!bytes.empty() && std::fwrite(bytes.data(), 1, bytes.size(), file_) != bytes.size()) fail();
}

void OutputFile::write(const Tensor& tensor) {
  if (tensor.device().is_gpu() || !tensor.is_contiguous()) {
    throw InputError("only a contiguous tensor in host memory can be written; download it first");
  }
  write({reinterpret_cast<const char*>(tensor.storage().data.get()),
         static_cast<std::size_t>(tensor.size() * size_of(tensor.dtype()))});
}

void OutputFile::commit() {
  if (std::fflush(file_) != 0 || fsync(fileno(file_)) != 0) fail();
  if (std::fclose(std::exchange(file_, nullptr)) != 0) fail();
  if (std::rename(temporary_.c_str(), path_.c_str()) != 0) fail();
}

void OutputFile::fail() const {
  throw Error(fmt::format("{}: writing failed ({}); make room or choose another place",
                          path_.string(), std::generic_category().message(errno)));
}

}  // namespace vicinal
