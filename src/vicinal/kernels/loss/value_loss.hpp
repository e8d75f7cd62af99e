// Scoring each score against a label of its own: for many labels to a node, and for regression.
#pragma once

#include <cmath>
#include <cstdint>

#include "vicinal/core/context.hpp"
#include "vicinal/graph/split.hpp"
#include "vicinal/ir/attributes.hpp"
#include "vicinal/kernels/columns.hpp"
#include "vicinal/kernels/exponential.hpp"

namespace vicinal {

/// The loss of the training rows, and its gradient, in one pass.
struct ValueLoss {
  LossKind kind;
  ConstMatrix logits;
  ConstMatrix labels;
  const Part* split;
  float scale;      ///< of the gradient
  float* losses;    ///< for each row, the sum over its columns; 0 outside the training part
  Matrix gradient;  ///< may be `logits`

  template <class Columns>
  VICINAL_HOST_DEVICE Pack<Columns::count> load(Index row, const Columns& columns) const {
    Pack<Columns::count> terms{};
    Pack<Columns::count> slopes{};
    if (split[row] == Part::train) {
      const Pack<Columns::count> x = columns.load(logits.row(row));
      const Pack<Columns::count> y = columns.load(labels.row(row));
      for (int i = 0; i < Columns::count; ++i) {
        if (kind == LossKind::squared) {
          terms[i] = (x[i] - y[i]) * (x[i] - y[i]);
          slopes[i] = 2 * scale * (x[i] - y[i]);
          continue;
        }
        const float odds = exp_nonpositive(-std::abs(x[i]));  // of the less likely answer
        terms[i] = (x[i] > 0 ? x[i] : 0) - x[i] * y[i] + log1pf(odds);
        slopes[i] = scale * ((x[i] > 0 ? 1 : odds) / (1 + odds) - y[i]);
      }
    }
    columns.store(gradient.row(row), slopes);
    return terms;
  }

  VICINAL_HOST_DEVICE void finish(Index row, Index /*head*/, float total) const {
    losses[row] = total;
  }
};

/// Each row's measure goes to the output's column for its part of the split, and 0 to the others.
struct Tally {
  Measure measure;
  ConstMatrix logits;
  ConstMatrix labels;
  const Part* split;
  const float* units;  ///< of a squared error: what each column's error is multiplied by first
  Matrix output;

  template <class Columns>
  VICINAL_HOST_DEVICE Pack<Columns::count> load(Index row, const Columns& columns) const {
    Pack<Columns::count> terms{};
    if (split[row] == Part::none) return terms;
    const Pack<Columns::count> x = columns.load(logits.row(row));
    const Pack<Columns::count> y = columns.load(labels.row(row));
    const Pack<Columns::count> unit = columns.load(units);
    for (int i = 0; i < Columns::count; ++i) {
      const float claim = x[i] > 0 ? 1 : 0;
      const float error = (x[i] - y[i]) * unit[i];
      terms[i] = measure == Measure::squared_error ? error * error
                 : measure == Measure::hits        ? claim * y[i]
                                                   : claim + y[i];
    }
    return terms;
  }

  VICINAL_HOST_DEVICE void finish(Index row, Index /*head*/, float total) const {
    for (int part = 0; part < part_count; ++part) {
      output.row(row)[part] = part == static_cast<int>(split[row]) ? total : 0;
    }
  }
};

void run(Context& context, const ValueLoss& op);
void run(Context& context, const Tally& op);

namespace cuda {
void run(Context& context, const ValueLoss& op);
void run(Context& context, const Tally& op);
}  // namespace cuda

namespace reference {
void run(const ValueLoss& op);
}  // namespace reference

}  // namespace vicinal
