#pragma once

#include <string_view>

#include "vicinal/core/context.hpp"

namespace vicinal {

/// Throws an InputError that names the op, the operand and both shapes, unless they agree.
void require_shape(std::string_view op, std::string_view operand, ConstAnyMatrix matrix, Index rows,
                   Index columns);

/// Throws an InputError unless `workspace` is on the context's device and holds `bytes`.
void require_workspace(std::string_view op, const Context& context, const Storage& workspace,
                       Index bytes);

}  // namespace vicinal
