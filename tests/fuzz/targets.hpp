// Each parser, fed with any bytes. The seeds of a target are the files in seeds/NAME.
#pragma once

#include <span>
#include <string_view>

#include "vicinal/io/mapped_file.hpp"

namespace vicinal::test {

struct FuzzTarget {
  std::string_view name;
  /// Whether the bytes were accepted in any way. It may write in `folder`, and throws only if the
  /// parser is at fault.
  bool (*run)(std::string_view bytes, const Path& folder);
};

std::span<const FuzzTarget> fuzz_targets();

}  // namespace vicinal::test
