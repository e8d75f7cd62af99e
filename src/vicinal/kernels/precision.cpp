#include "vicinal/kernels/precision.hpp"

#include <atomic>
#include <cmath>

#include <fmt/format.h>

#include "vicinal/core/error.hpp"
#include "vicinal/core/host_memory.hpp"
#include "vicinal/core/parallel.hpp"
#include "vicinal/io/choices.hpp"

namespace vicinal {
namespace {

constexpr std::array<std::string_view, 4> precision_names{"fp32", "tf32", "bf16", "fp16"};

}  // namespace

Precision parse_precision(std::string_view name) {
  return parse_choice<Precision>("--precision", name, precision_names);
}

std::string_view name_of(Precision precision) {
  return name_of_choice(precision, precision_names);
}

Tensor convert(const Tensor& matrix, DType dtype) {
  if (matrix.dtype() == dtype) return matrix;
  if (matrix.device().is_gpu()) throw InputError("only a matrix in host memory can be converted");
  // 16-bit rows travel between ranks as whole words, and so are padded.
  Layout layout = (is_16_bit(dtype) ? Layout::padded : Layout::contiguous)(dtype, matrix.shape());
  const Index bytes = layout.bytes();
  Tensor result({allocate_host(bytes), bytes, Device::cpu()}, std::move(layout));
  const ConstAnyMatrix from = matrix.view();
  const AnyMatrix to = result.view();
  std::atomic<float> beyond = 0;
  parallel_for(from.rows, rows_per_block(from.columns), [&](Index row) {
    for (Index column = 0; column < from.columns; ++column) {
      const float value = from.row(row)[column];
      to.row(row).set(column, value);
      if (std::isinf(to.row(row)[column]) && std::isfinite(value)) beyond = value;
    }
  });
  if (beyond != 0) {
    throw InputError(
        fmt::format("a feature of {:g} is too large for {}; scale the features down, or use a "
                    "wider --precision",
                    beyond.load(), name_of(dtype)));
  }
  return result;
}

}  // namespace vicinal
