// A data set may lie in parts. Each row of its graph and of its features is then with one of a
// job's processes, and all have a few numbers for every node.
#pragma once

#include <memory>

#include "vicinal/io/file_part.hpp"

namespace vicinal {

class Communicator;

/// Those processes, which make every call on such data together. By default, this one alone.
class Holders {
 public:
  Holders() = default;
  explicit Holders(std::shared_ptr<Communicator> processes);

  bool are_several() const { return processes_ != nullptr; }
  /// What this process reads of a file.
  FilePart part() const;
  Communicator& operator*() const;
  Communicator* operator->() const { return &**this; }

 private:
  std::shared_ptr<Communicator> processes_;
};

/// Throws an Error if they are several.
void require_whole(const Holders& holders);

}  // namespace vicinal
