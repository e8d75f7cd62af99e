#pragma once

#include <functional>
#include <string>

#include "vicinal/io/mapped_file.hpp"

namespace vicinal {

/// Is told how reading goes: by any thread, but by one at a time. What it throws ends the reading.
struct ReadObserver {
  /// The fraction of a file that has been read, up to 1.
  std::function<void(const Path&, double)> on_progress = {};
  /// A sentence on something that was passed over or concluded.
  std::function<void(const std::string&)> on_note = {};

  void progress(const Path& path, double fraction) const {
    if (on_progress) on_progress(path, fraction);
  }
  void note(const Path& path, const std::string& words) const {
    if (on_note) on_note(path.string() + ": " + words + ".");
  }
};

}  // namespace vicinal
