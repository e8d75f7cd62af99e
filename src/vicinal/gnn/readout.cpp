#include "vicinal/gnn/readout.hpp"

#include <algorithm>
#include <cmath>
#include <span>

#include "vicinal/core/parallel.hpp"

namespace vicinal {
namespace {

void softmax(std::span<float> row) {
  const float top = std::ranges::max(row);
  double total = 0;
  for (float& value : row) {
    value = std::exp(value - top);
    total += value;
  }
  for (float& value : row) value = static_cast<float>(value / total);
}

}  // namespace

void Readout::apply(const Tensor& logits) const {
  const Matrix rows = logits.matrix();
  parallel_for(rows.rows, rows_per_block(rows.columns), [&](Index node) {
    const std::span row(rows.row(node), rows.columns);
    if (task == Task::classes) return softmax(row);
    for (Index c = 0; c < rows.columns; ++c) {
      row[c] = task == Task::multilabel ? 1 / (1 + std::exp(-row[c]))
                                        : static_cast<float>(in_units(row[c], c));
    }
  });
}

}  // namespace vicinal
