// Arrow's many types as the few of a TypedColumn.
#pragma once

#include <arrow/array.h>

#include "vicinal/io/typed_table.hpp"

namespace vicinal::arrow_module {

/// What the result points into is added to `held`. A struct, a map or the like has no type.
TypedColumn typed(std::shared_ptr<arrow::Array> array, arrow::ArrayVector& held);

}  // namespace vicinal::arrow_module
