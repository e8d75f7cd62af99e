// Arrow's errors as exceptions.
#pragma once

#include <stdexcept>

#include <arrow/result.h>

namespace vicinal::arrow_module {

inline void check(const arrow::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.message());
}

template <class T>
T checked(arrow::Result<T> result) {
  check(result.status());
  return std::move(result).ValueUnsafe();
}

}  // namespace vicinal::arrow_module
