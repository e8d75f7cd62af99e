#pragma once

#include <string>

#include "vicinal/graph/formats/options.hpp"

namespace vicinal::python {

/// A data set's path, which may be empty, and how to read it.
struct Files {
  Path path;
  ReadOptions options;
  std::string staged;  ///< the folder in which frames lie as files, which messages leave out

  void warn(std::string message) const;
};

/// Issues a Python warning, with or without the GIL.
void warn(const std::string& message);

}  // namespace vicinal::python
