// The functions that a model defines. A call of one is a layer that holds it as a graph.
#pragma once

#include "vicinal/import/network.hpp"

namespace vicinal::imported {

/// ONNX's FunctionProto. Its layers are read anew for each call, whose attributes they may take.
struct LocalFunction {
  std::string type;  ///< of the layers that call it
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<std::string_view> layers;
  std::vector<std::string_view> defaults;  ///< of its attributes
  std::vector<std::string_view> opsets;
  Index bytes = 0;  ///< in the file
};

/// "Relu", "my.ops.Block" or "my.ops.Block:overload".
std::string full_type(std::string_view domain, std::string_view name, std::string_view overload);
bool is_standard(std::string_view domain);

LocalFunction read_function(std::string_view message);

/// Throws an InputError if they do not fit each other.
void make_call(Layer& layer, Network body);

}  // namespace vicinal::imported
