#pragma once

#include <vector>

#include "vicinal/graph/labels.hpp"

namespace vicinal {

/// How a model's scores become its outputs.
struct Readout {
  Task task = Task::classes;
  /// Regression learns targets of mean 0 and deviation 1: an output is score * scale + mean.
  std::vector<float> means = {};
  std::vector<float> scales = {};

  double in_units(float score, Index column) const {
    return double{score} * scales[column] + means[column];
  }
  /// In place, on a host matrix: softmax, the logistic function, or the targets' own units.
  void apply(const Tensor& scores) const;
};

}  // namespace vicinal
