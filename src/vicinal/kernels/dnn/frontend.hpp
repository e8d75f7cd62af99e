// cudnn-frontend, set up to share a process with other copies of what it holds.
#pragma once

// cuDNN is opened at run time.
#define NV_CUDNN_FRONTEND_USE_DYNAMIC_LOADING
// Its own copy of this library writes floats in another way than ours.
#define nlohmann cudnn_frontend_nlohmann  // NOLINT(readability-identifier-naming)
#include <cudnn_frontend.h>
#undef nlohmann

#include "vicinal/kernels/dnn/dnn.hpp"

namespace vicinal::dnn {

namespace fe = cudnn_frontend;

/// One of our ops as cuDNN's graph, whose shapes have channels second, whatever their strides.
struct OpGraph {
  std::shared_ptr<fe::graph::Graph> graph = std::make_shared<fe::graph::Graph>();
  std::vector<Index> bytes = {};  ///< of each tensor in memory, whose id is its place here plus 1
  std::string key = {};           ///< all that it depends on
  bool allows_tensor_cores = true;
};

OpGraph graph_of(const Convolution& op, Options options);
OpGraph graph_of(const DenseAttention& op);

}  // namespace vicinal::dnn
