// Ops that treat each value on its own.
#pragma once

#include <cmath>
#include <cstdint>
#include <string_view>

#include "vicinal/core/context.hpp"
#include "vicinal/ops/exponential.hpp"
#include "vicinal/ops/pointwise/broadcast.hpp"
#include "vicinal/ops/pointwise/epilogue.hpp"

namespace vicinal {

/// Of the input x, the other operand y, and two numbers a and b.
struct Formula {
  enum class Kind : std::uint8_t {
    sum,           ///< a x + b y, or a x alone
    product,       ///< a x y
    elu,           ///< x where it is positive, and e^x - 1 elsewhere
    elu_gradient,  ///< x times the slope of ELU at y
    inverse_root,  ///< 1 / sqrt(x + b), or 0 where that sum is under `least_square`
  };
  static constexpr float least_square = 1e-24F;

  Kind kind = Kind::sum;
  float a = 1;
  float b = 1;

  template <int Count>
  VICINAL_HOST_DEVICE void apply(Pack<Count>& x, const Pack<Count>& y) const {
    const auto each = [&](auto function) {
      VICINAL_EACH_COLUMN
      for (int i = 0; i < Count; ++i) x[i] = function(x[i], y[i]);
    };
    const auto capped_exp = [](float v) { return exp_nonpositive(v > 0 ? 0 : v); };
    switch (kind) {
      case Kind::sum:
        return each([*this](float u, float v) { return a * u + b * v; });
      case Kind::product:
        return each([*this](float u, float v) { return a * u * v; });
      case Kind::elu:
        // Near zero the difference would cancel, and the series is exact.
        return each([&](float u, float) {
          const float series = u * (1 + u * (0.5F + u * (1.0F / 6 + u * (1.0F / 24 + u / 120))));
          return u > 0 ? u : u > -0.1F ? series : capped_exp(u) - 1;
        });
      case Kind::elu_gradient:
        return each([&](float u, float v) { return u * capped_exp(v); });
      case Kind::inverse_root:
        return each(
            [*this](float u, float) { return u + b < least_square ? 0 : 1 / sqrtf(u + b); });
    }
  }
};

/// output = epilogue(formula(input, other)). Both may broadcast, and the output may be the input.
struct Pointwise {
  ConstAnyMatrix input;
  ConstAnyMatrix other = {};
  AnyMatrix output;
  Epilogue epilogue = {};
  Formula formula = {};

  template <class Columns>
  VICINAL_HOST_DEVICE void apply(Index row, const Columns& columns) const {
    Pack<Columns::count> values = load_broadcast(input, row, columns, output.columns);
    Pack<Columns::count> others{};
    if (other) others = load_broadcast(other, row, columns, output.columns);
    formula.apply<Columns::count>(values, others);
    epilogue.apply(row, columns, values);
    columns.store(output.row(row), values);
  }
};

/// Dropout on a sparse matrix's entries, with the mask that the dense matrix would get.
struct EntryDropout {
  Index entries;
  const NodeId* rows;
  const NodeId* columns;
  const float* values;  ///< null when every entry is 1
  float* output;
  Dropout dropout;

  VICINAL_HOST_DEVICE void apply(Index e) const {
    output[e] =
        dropout.apply(values == nullptr ? 1 : values[e], dropout.row_key(rows[e]), columns[e]);
  }
};

void run(Context& context, const Pointwise& op);
void run(Context& context, const EntryDropout& op);

/// Throws an InputError that names `op` unless the epilogue fits `output`.
void validate(std::string_view op, const Epilogue& epilogue, ConstAnyMatrix output);

namespace cpu {
void run(Context& context, const Pointwise& op);
void run(Context& context, const EntryDropout& op);
/// Some rows, on the calling thread: for ops that finish a block while it is in cache.
void run_rows(Simd simd, const Pointwise& op, Index begin, Index end);
}  // namespace cpu

namespace cuda {
void run(Context& context, const Pointwise& op);
void run(Context& context, const EntryDropout& op);
}  // namespace cuda

namespace reference {
double finish(const Epilogue& epilogue, Index row, Index column, double value);
void run(const Pointwise& op);
}  // namespace reference

}  // namespace vicinal
