#pragma once

#include <string_view>

#include <fmt/format.h>

#include "vicinal/core/error.hpp"

namespace vicinal {

template <class Value>
void require_option(bool holds, std::string_view option, Value value, std::string_view rule) {
  if (!holds) throw InputError(fmt::format("{} is {}, but must be {}", option, value, rule));
}

}  // namespace vicinal
