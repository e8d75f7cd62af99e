#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "vicinal/core/base.hpp"

namespace vicinal::runs {

/// Where a run tells of its progress. The library itself never prints.
struct Console {
  std::function<void(std::string_view)> write = [](std::string_view) {};
  /// Of the terminal; 0 where the text goes anywhere else.
  std::function<Index()> columns = [] { return Index{0}; };

  bool is_terminal() const { return columns() > 0; }
};

}  // namespace vicinal::runs
