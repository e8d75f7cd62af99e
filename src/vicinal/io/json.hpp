// For the files of the library that read JSON.
#pragma once

#include <nlohmann/json.hpp>

#include "vicinal/core/base.hpp"

namespace vicinal {

/// -1 for anything but a count. The library's own conversion of 1e100 is undefined.
template <class Json>
Index count_in(const Json& value) {
  return value.is_number_unsigned() ? std::max<Index>(value.template get<Index>(), -1) : -1;
}

}  // namespace vicinal
