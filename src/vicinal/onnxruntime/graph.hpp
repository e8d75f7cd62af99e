// ONNX Runtime's graphs in the importer's terms.
#pragma once

#include <onnxruntime_cxx_api.h>

#include "vicinal/import/network.hpp"

namespace vicinal::ort {

struct Claims {
  /// No path leaves one of these and comes back to it, so each can run as one node.
  std::vector<std::vector<const OrtNode*>> groups;
  /// What the other nodes need, in the words of `ModelFile::lacks`.
  std::set<std::string> lacks;
};

Claims claims_in(const Ort::ConstGraph& graph);

/// Of a group, with copies of its weights. Its inputs and outputs are those of the `fused` node.
imported::ModelFile model_of(const Ort::ConstGraph& group, const Ort::ConstNode& fused);

}  // namespace vicinal::ort
