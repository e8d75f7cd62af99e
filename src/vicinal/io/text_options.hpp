#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "vicinal/io/observer.hpp"
#include "vicinal/io/time.hpp"

namespace vicinal {

enum class Decimal : std::uint8_t { point, comma };

/// What the user says, where a table is ambiguous.
struct TextOptions {
  std::vector<std::string> with_header = {};  ///< the names of roles
  std::vector<std::string> without_header = {};
  std::optional<Decimal> decimal = {};
  std::optional<DateOrder> date_order = {};
  std::optional<bool> comments = {};  ///< whether lines that start with # or % are such
  ReadObserver observer = {};
};

}  // namespace vicinal
