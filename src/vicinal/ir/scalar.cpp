#include "vicinal/ir/scalar.hpp"

namespace vicinal::ir {

Range range_of(DType dtype) {
  if (size_of(dtype) == 8) return {};
  const Index values = dtype == DType::boolean ? 2 : Index{1} << (8 * size_of(dtype));
  const Index least = is_unsigned(dtype) ? 0 : -values / 2;
  return {least, least + values - 1};
}

#define VICINAL_TEXT(name, ...) \
  if (code == Code::name) return #__VA_ARGS__;

std::string_view source_of(Code code, Number type) {
  VICINAL_CODES_OF_ANY_NUMBER(VICINAL_TEXT)
  if (is_real(type)) {
    VICINAL_CODES_OF_REALS(VICINAL_TEXT)
  }
  VICINAL_CODES_OF_WHOLES(VICINAL_TEXT)
  return {};
}

#undef VICINAL_TEXT

}  // namespace vicinal::ir
