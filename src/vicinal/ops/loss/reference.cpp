#include <algorithm>
#include <cmath>
#include <vector>

#include "vicinal/ops/loss/loss.hpp"

namespace vicinal::reference {

void run(const CrossEntropy& op) {
  const Index classes = op.scores.columns;
  for (Index row = 0; row < op.scores.rows; ++row) {
    const std::vector<double> scores(op.scores.row(row), op.scores.row(row) + classes);
    op.losses[row] = 0;
    std::fill_n(op.gradient.row(row), classes, 0.0F);
    if (op.split[row] != Part::train) continue;
    const double top = std::ranges::max(scores);
    double total = 0;
    for (const double score : scores) total += std::exp(score - top);
    op.losses[row] = static_cast<float>(std::log(total) + top - scores[op.labels[row]]);
    for (Index c = 0; c < classes; ++c) {
      const double error = std::exp(scores[c] - top) / total - (c == op.labels[row] ? 1 : 0);
      op.gradient.row(row)[c] = static_cast<float>(op.scale * error);
    }
  }
}

void run(const CountCorrect& op) {
  std::fill_n(op.counts, part_count, 0);
  for (Index row = 0; row < op.scores.rows; ++row) {
    const float* scores = op.scores.row(row);
    const Index predicted = std::max_element(scores, scores + op.scores.columns) - scores;
    if (op.split[row] != Part::none && predicted == op.labels[row]) {
      ++op.counts[static_cast<std::size_t>(op.split[row])];
    }
  }
}

}  // namespace vicinal::reference
