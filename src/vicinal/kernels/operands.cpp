#include "vicinal/kernels/operands.hpp"

#include <fmt/format.h>

#include "vicinal/core/error.hpp"

namespace vicinal {

void require_shape(std::string_view op, std::string_view operand, ConstAnyMatrix matrix, Index rows,
                   Index columns) {
  if (matrix.rows != rows || matrix.columns != columns) {
    throw InputError(fmt::format("{}: the {} is [{}, {}], but must be [{}, {}]", op, operand,
                                 matrix.rows, matrix.columns, rows, columns));
  }
}

void require_workspace(std::string_view op, const Context& context, const Storage& workspace,
                       Index bytes) {
  if (bytes > 0 && (workspace.bytes < bytes || workspace.device != context.device())) {
    throw InputError(fmt::format("{}: it needs a workspace of {} bytes on {}, but has {} on {}", op,
                                 bytes, context.device().name(), workspace.bytes,
                                 workspace.device.name()));
  }
}

}  // namespace vicinal
