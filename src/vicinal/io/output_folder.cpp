#include "vicinal/io/output_folder.hpp"

#include <algorithm>
#include <cstdio>
#include <system_error>

#include <fcntl.h>

#include "vicinal/io/output_file.hpp"

namespace vicinal {
namespace {

namespace fs = std::filesystem;

Path resolved(const Path& path) {
  std::error_code error;
  const Path whole = fs::weakly_canonical(fs::absolute(path), error);
  if (error) fail_to_read(path, error.value());
  if (is_there(whole) && !is_folder(whole)) {
    fail_in(path, "this exists and is not a folder; choose another name");
  }
  return whole.has_filename() ? whole : whole.parent_path();
}

void rename_or_fail(const Path& from, const Path& to) {
  if (std::rename(from.c_str(), to.c_str()) != 0) fail_to_write(to);
}

}  // namespace

std::vector<Path> files_in(const Path& folder) {
  std::vector<Path> files;
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename().string();
    if (!name.starts_with('.') || !name.ends_with(".partial")) files.push_back(entry.path());
  }
  if (error) fail_to_read(folder, error.value());
  std::ranges::sort(files);
  return files;
}

OutputFolder::OutputFolder(const Path& path)
    : path_(resolved(path)),
      moves_in_(is_folder(path_) && files_in(path_).empty()),
      partial_(partial_path(moves_in_ ? path_ / "folder" : path_)),
      lock_(partial_) {
  for (const auto& left : fs::directory_iterator(partial_)) fs::remove_all(left);
}

OutputFolder::~OutputFolder() {
  std::error_code ignored;
  if (!is_renamed_) fs::remove_all(partial_, ignored);
}

void OutputFolder::commit(const Path& last) {
  if (moves_in_) {
    for (const Path& file : files_in(partial_)) {
      if (file.filename() != last) rename_or_fail(file, path_ / file.filename());
    }
    rename_or_fail(partial_ / last, path_ / last);
  } else if (!is_there(path_)) {
    rename_or_fail(partial_, path_);
    is_renamed_ = true;
  } else if (renameat2(AT_FDCWD, partial_.c_str(), AT_FDCWD, path_.c_str(), RENAME_EXCHANGE) != 0) {
    // This file system cannot swap the two at once.
    const Path old = partial_path(partial_);
    fs::remove_all(old);
    rename_or_fail(path_, old);
    rename_or_fail(partial_, path_);
    partial_ = old;
  }
  sync_folder(moves_in_ ? path_ : path_.parent_path());
}

}  // namespace vicinal
