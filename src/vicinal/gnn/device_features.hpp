#pragma once

#include <memory>

#include "vicinal/graph/features.hpp"
#include "vicinal/program/op_graph.hpp"

namespace vicinal {

/// Node features on the device, sparse or dense: whichever the first layer runs faster on.
class DeviceFeatures {
 public:
  DeviceFeatures(Context& context, const Features& features, Index first_layer_width);

  bool is_sparse() const { return sparse_ != nullptr; }
  Value input_to(OpGraph& graph) const {
    return is_sparse() ? graph.input(sparse_) : graph.input(dense_);
  }

 private:
  std::shared_ptr<const SparseMatrix> sparse_;
  Tensor dense_;
};

}  // namespace vicinal
