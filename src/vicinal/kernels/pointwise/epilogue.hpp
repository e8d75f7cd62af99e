// What an op does to each value on its way out, to spare a pass over memory.
#pragma once

#include <cstdint>

#include "vicinal/core/random.hpp"
#include "vicinal/kernels/columns.hpp"

namespace vicinal {

/// The mask is a function of the key, the step, the row and the column, so it is never stored.
struct Dropout {
  float rate = 0;
  RandomKey key = {};
  /// On the device, so that a replayed CUDA graph draws a new mask.
  const Index* step = nullptr;
  /// A row draws by its node's id, whichever rank holds it: `ids[first_row + row]`, or without ids
  /// that sum itself.
  const NodeId* ids = nullptr;
  Index first_row = 0;
  bool is_in_gate = false;  ///< see DropoutRate

  VICINAL_HOST_DEVICE RandomKey row_key(Index row) const {
    return key[*step][ids == nullptr ? first_row + row : ids[first_row + row]];
  }

  VICINAL_HOST_DEVICE float apply(float value, RandomKey row_key, Index column) const {
    const auto threshold = static_cast<std::uint32_t>(rate * 0x1p32F);
    const float scale = 1 / (1 - rate);
    return row_key.word(static_cast<std::uint32_t>(column)) >= threshold ? value * scale : 0;
  }
};

/// The stages run in this order.
struct Epilogue {
  ConstMatrix bias = {};  ///< one row, added to every row
  bool relu = false;
  ConstAnyMatrix gate = {};  ///< values pass where this is positive, which is ReLU's gradient
  Dropout dropout = {};
  const float* scales = nullptr;  ///< of the rows

  bool empty() const { return !bias && !relu && !gate && dropout.rate == 0 && scales == nullptr; }
  bool aligned() const { return bias.aligned && gate.aligned; }

  template <class Columns>
  VICINAL_HOST_DEVICE void apply(Index row, const Columns& columns,
                                 Pack<Columns::count>& values) const {
    apply_unscaled(row, columns, values);
    if (scales != nullptr) multiply(values, scales[row]);
  }

  template <class Values>
  VICINAL_HOST_DEVICE static void multiply(Values& values, float factor) {
    VICINAL_EACH_COLUMN
    for (int i = 0; i < static_cast<int>(std::tuple_size_v<Values>); ++i) values[i] *= factor;
  }

  template <class Columns>
  VICINAL_HOST_DEVICE void apply_unscaled(Index row, const Columns& columns,
                                          Pack<Columns::count>& values) const {
    constexpr int count = Columns::count;
    if (bias) {
      const Pack<count> added = columns.load(bias.data);
      VICINAL_EACH_COLUMN
      for (int i = 0; i < count; ++i) values[i] += added[i];
    }
    if (relu) {
      VICINAL_EACH_COLUMN
      for (int i = 0; i < count; ++i) values[i] = values[i] < 0 ? 0 : values[i];
    }
    if (gate) {
      const Pack<count> open = columns.load(gate.row(row));
      VICINAL_EACH_COLUMN
      for (int i = 0; i < count; ++i) values[i] = open[i] > 0 ? values[i] : 0;
    }
    if (dropout.rate > 0 && dropout.is_in_gate) {
      multiply(values, 1 / (1 - dropout.rate));
    } else if (dropout.rate > 0) {
      const Dropout local = dropout;
      const RandomKey row_key = local.row_key(row);
      VICINAL_EACH_COLUMN
      for (int i = 0; i < count; ++i) values[i] = local.apply(values[i], row_key, columns.index(i));
    }
  }
};

}  // namespace vicinal
