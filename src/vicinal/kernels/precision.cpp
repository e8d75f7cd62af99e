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

void convert_rows(ConstAnyMatrix from, AnyMatrix to) {
  // The least that rounds to infinity.
  const float limit = to.dtype == DType::float16    ? 65520
                      : to.dtype == DType::bfloat16 ? 0x1.ffp127F
                                                    : INFINITY;
  std::atomic<float> beyond = 0;
  vectorized_blocks(best_simd(), from.rows, rows_per_block(from.columns),
                    [&](Index begin, Index end) {
                      std::vector<float> values(from.columns);
                      const auto overflows = [&](float value) {
                        return std::abs(value) >= limit && std::abs(value) < INFINITY;
                      };
                      for (Index row = begin; row < end; ++row) {
                        read_floats(from.row(row), from.columns, values.data());
                        write_floats(values.data(), from.columns, to.row(row));
                        if (std::ranges::count_if(values, overflows) > 0) {
                          beyond = *std::ranges::find_if(values, overflows);
                        }
                      }
                    });
  if (beyond == 0) return;
  throw InputError(
      fmt::format("a feature of {:g} is too large for {}; scale the features down, or use a "
                  "wider --precision",
                  beyond.load(), name_of(to.dtype)));
}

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
  convert_rows(matrix.view(), result.view());
  return result;
}

Tensor to_device_as(Context& context, const Tensor& matrix, DType dtype) {
  if (matrix.dtype() == dtype || !context.wants_tiles(matrix)) {
    return context.to_device(convert(matrix, dtype));
  }
  return context.in_tiles(Layout::padded(dtype, matrix.shape()),
                          [&](Index first, const Tensor& tile) {
                            convert_rows(rows_of(matrix.view(), first, tile.rows()), tile.view());
                          });
}

}  // namespace vicinal
