#include <algorithm>
#include <cmath>
#include <vector>

#include "vicinal/kernels/loss/loss.hpp"
#include "vicinal/kernels/loss/value_loss.hpp"

namespace vicinal::reference {

void run(const CrossEntropy& op) {
  const Index classes = op.logits.columns;
  for (Index row = 0; row < op.logits.rows; ++row) {
    std::vector<double> logits(classes);
    for (Index c = 0; c < classes; ++c) {
      logits[c] = op.logits.row(row)[c];
      op.gradient.row(row).set(c, 0);
    }
    op.losses[row] = 0;
    if (op.split[row] != Part::train) continue;
    const double top = std::ranges::max(logits);
    double total = 0;
    for (const double score : logits) total += std::exp(score - top);
    op.losses[row] = static_cast<float>(std::log(total) + top - logits[op.labels[row]]);
    for (Index c = 0; c < classes; ++c) {
      const double error = std::exp(logits[c] - top) / total - (c == op.labels[row] ? 1 : 0);
      op.gradient.row(row).set(c, static_cast<float>(op.scale * error));
    }
  }
}

void run(const ValueLoss& op) {
  for (Index row = 0; row < op.logits.rows; ++row) {
    double total = 0;
    for (Index c = 0; c < op.logits.columns; ++c) {
      const double x = op.logits.row(row)[c];
      const double y = op.labels.row(row)[c];
      const bool squared = op.kind == LossKind::squared;
      const double slope = squared ? 2 * (x - y) : 1 / (1 + std::exp(-x)) - y;
      total += squared ? (x - y) * (x - y) : std::log1p(std::exp(x)) - x * y;
      op.gradient.row(row)[c] =
          op.split[row] == Part::train ? static_cast<float>(op.scale * slope) : 0;
    }
    op.losses[row] = op.split[row] == Part::train ? static_cast<float>(total) : 0;
  }
}

void run(const CountCorrect& op) {
  std::fill_n(op.counts, part_count, 0);
  for (Index row = 0; row < op.logits.rows; ++row) {
    std::vector<float> logits(op.logits.columns);
    read_floats(op.logits.row(row), op.logits.columns, logits.data());
    const Index predicted = std::ranges::max_element(logits) - logits.begin();
    if (op.split[row] != Part::none && predicted == op.labels[row]) {
      ++op.counts[static_cast<std::size_t>(op.split[row])];
    }
  }
}

}  // namespace vicinal::reference
