#pragma once

#include <algorithm>
#include <initializer_list>
#include <string_view>
#include <system_error>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "vicinal/graph/dataset.hpp"
#include "vicinal/io/output_file.hpp"

namespace vicinal::cli {

/// Refuses, before any work, an --out of the wrong kind, in a bad place, or that is an input: a
/// file among `inputs`, or one of the data set's files in a folder among them.
inline void check_output(const Path& out, std::initializer_list<std::string_view> extensions,
                         std::initializer_list<Path> inputs) {
  if (std::ranges::find(extensions, extension_of(out)) == extensions.end()) {
    fail_in(out, fmt::format("--out must end in {}", fmt::join(extensions, " or ")));
  }
  const auto is_same = [](const Path& a, const Path& b) {
    std::error_code ignored;
    return std::filesystem::equivalent(a, b, ignored);
  };
  for (const Path& input : inputs) {
    if (is_same(out, input) ||
        (is_dataset_file(out) && is_same(std::filesystem::absolute(out).parent_path(), input))) {
      fail_in(out, "this belongs to the input; choose another --out");
    }
  }
  const OutputFile trial(out);
}

}  // namespace vicinal::cli
