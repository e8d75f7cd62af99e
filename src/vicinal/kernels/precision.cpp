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

/// The first finite one that is as large, or else 0.
float first_beyond(std::span<const float> values, float limit) {
  const auto is_it = [=](float value) {
    return std::abs(value) >= limit && std::abs(value) < INFINITY;
  };
  int count = 0;
#pragma omp simd reduction(+ : count)
  for (std::size_t i = 0; i < values.size(); ++i) count += std::abs(values[i]) >= limit ? 1 : 0;
  const auto found = count == 0 ? values.end() : std::ranges::find_if(values, is_it);
  return found == values.end() ? 0 : *found;
}

/// Inlined, the usual case gets the widest vectors.
void narrow_row(std::span<const float> values, AnyRow to) {
  if (to.dtype != DType::bfloat16) return write_floats(values.data(), std::ssize(values), to);
#pragma omp simd
  for (std::size_t i = 0; i < values.size(); ++i) to.halves()[i] = to_bfloat16(values[i]);
}

void convert_rows(ConstAnyMatrix from, AnyMatrix to) {
  // The least that rounds to infinity.
  const float limit = to.dtype == DType::float16    ? 65520
                      : to.dtype == DType::bfloat16 ? 0x1.ffp127F
                                                    : INFINITY;
  std::atomic<float> beyond = 0;
  const auto convert_block = [&](Index begin, Index end) {
    std::vector<float> widened(is_16_bit(from.dtype) ? from.columns : 0);
    for (Index row = begin; row < end; ++row) {
      if (!widened.empty()) read_floats(from.row(row), from.columns, widened.data());
      const std::span values(widened.empty() ? from.row(row).floats() : widened.data(),
                             from.columns);
      narrow_row(values, to.row(row));
      if (const float found = first_beyond(values, limit); found != 0) beyond = found;
    }
  };
  vectorized_blocks(best_simd(), from.rows, rows_per_block(from.columns), convert_block);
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
  return context.in_tiles(context.empty(Layout::padded(dtype, matrix.shape())),
                          [&](Index first, const Tensor& tile) {
                            convert_rows(rows_of(matrix.view(), first, tile.rows()), tile.view());
                          });
}

}  // namespace vicinal
