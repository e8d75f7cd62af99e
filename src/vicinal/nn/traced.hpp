// A message function that a framework traced, with its gradient. It comes as JSON:
//
//   {"name": "messages", "is_distributed": false, "outputs": [2],
//    "ops": [["input", "sources", "column", 16, "float32", true], ["at_source", 0], ["sum", 1]]}
//
// An op names its inputs by their places in the list. An input gives its rows, extent, width and
// dtype, and whether it takes a gradient. python/vicinal/torch/_lazy/text.py writes the rest.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "vicinal/compile/program.hpp"

namespace vicinal::nn {

class TracedFunction {
 public:
  /// Throws an InputError that names what no kernel can take.
  explicit TracedFunction(std::string_view json);

  std::string name;
  std::unique_ptr<ir::Function> function;
  ir::GraphRef graph;
  std::vector<ir::Value> inputs;
  /// The outputs, and then what else the backward pass reads of the forward pass.
  std::vector<ir::Value> results;
  /// At the outputs. One that takes none has an absent value.
  std::vector<ir::Value> output_gradients;
  /// At the inputs, likewise.
  std::vector<ir::Value> gradients;
  /// The places of what the backward pass reads, among the inputs and then the results.
  std::vector<int> kept;
  std::unique_ptr<ir::Program> forward;
  std::unique_ptr<ir::Program> backward;

  ir::Value value_at(int place) const;

 private:
  void add_backward(const std::vector<ir::Value>& wanted);
};

}  // namespace vicinal::nn
