#pragma once

#include <optional>
#include <vector>

#include "vicinal/graph/labels.hpp"

namespace vicinal {

/// How a model's logits become its outputs.
struct Readout {
  Task task = Task::classes;
  /// Regression learns targets of mean 0 and deviation 1: an output is score * scale + mean.
  std::vector<float> means = {};
  std::vector<float> scales = {};
  /// The class that F1 and the areas under curves are of. Without one they are means over all.
  std::optional<Index> positive_class = {};
  std::optional<float> threshold = {};  ///< from which its probability decides for it
  bool is_calibrated = false;  ///< whether a link's score is a logit against one pair at random

  double in_units(float score, Index column) const {
    return double{score} * scales[column] + means[column];
  }
  /// In place, on a host matrix: softmax, the logistic function, or the targets' own units.
  void apply(const Tensor& logits) const;
};

}  // namespace vicinal
