#pragma once

#include <optional>
#include <vector>

#include "vicinal/graph/labels.hpp"

namespace vicinal {

/// How a model's scores become its outputs.
struct Readout {
  Task task = Task::classes;
  /// Regression learns targets of mean 0 and deviation 1: an output is score * scale + mean.
  std::vector<float> means = {};
  std::vector<float> scales = {};
  /// The class that F1 and the areas under curves are of. Without one they are means over all.
  std::optional<Index> positive_class = {};

  double in_units(float score, Index column) const {
    return double{score} * scales[column] + means[column];
  }
  /// In place, on a host matrix: softmax, the logistic function, or the targets' own units.
  void apply(const Tensor& scores) const;
};

/// Whether a loss reads narrow scores with no float32 copy. A float16 gradient must be scaled
/// before it is rounded.
inline bool scores_as_stored(Task task, DType dtype) {
  return task == Task::classes && dtype == DType::bfloat16;
}

}  // namespace vicinal
