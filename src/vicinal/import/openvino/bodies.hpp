// The layers that hold graphs of their own: If, TensorIterator and Loop.
#pragma once

#include "vicinal/import/openvino/rules.hpp"
#include "vicinal/io/xml.hpp"

namespace vicinal::imported::openvino {

struct Body {
  std::shared_ptr<Network> network;
  std::vector<Index> parameters;  ///< the ids of the layers that are its inputs
  std::vector<Index> results;     ///< and its outputs
};

/// If it is such a layer, gives it its graphs and their ports as attributes.
void read_bodies(const Tag& tag, Layer& layer, const std::function<Body(const Tag&)>& read);

}  // namespace vicinal::imported::openvino
