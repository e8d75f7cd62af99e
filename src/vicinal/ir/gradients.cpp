#include "vicinal/ir/gradients.hpp"

#include <algorithm>

#include "vicinal/core/error.hpp"
#include "vicinal/ir/elementwise.hpp"
#include "vicinal/ir/ops.hpp"

namespace vicinal::ir {
namespace {

/// For each value, whether it is one of `sources` or is computed from one.
std::vector<bool> downstream_of(const std::vector<const Node*>& nodes, Index values,
                                const std::vector<Value>& sources) {
  std::vector<bool> reached(values);
  for (const Value source : sources) reached.at(source.id()) = true;
  for (const Node* node : nodes) {
    if (std::ranges::none_of(node->inputs, [&](Value value) { return reached[value.id()]; })) {
      continue;
    }
    for (const Value output : node->outputs) reached[output.id()] = true;
  }
  return reached;
}

}  // namespace

std::vector<Value> gradients(Value output, Value output_gradient,
                             const std::vector<Value>& wanted) {
  if (output_gradient.type() != output.type()) {
    refuse("gradients", "a gradient of the output's type", {output, output_gradient});
  }
  Function& function = output.function();
  const std::vector<const Node*> nodes = nodes_behind({output});
  const std::vector<bool> needed = downstream_of(nodes, function.value_count(), wanted);
  std::vector<Value> sums(needed.size());
  sums[output.id()] = output_gradient;

  for (auto place = nodes.rbegin(); place != nodes.rend(); ++place) {
    const Node& node = **place;
    for (std::size_t i = 1; i < node.outputs.size(); ++i) {
      if (!sums[node.outputs[i].id()]) continue;
      throw InputError(node.primitive->name() + " has no second gradient");
    }
    const Value gradient = sums[node.outputs.front().id()];
    // The last input, often a weight, goes first: the others' gradients are the large ones.
    for (int input = static_cast<int>(node.inputs.size()) - 1; gradient && input >= 0; --input) {
      const Index id = node.inputs[input].id();
      const Value term = needed[id] ? node.primitive->gradient(node, input, gradient) : Value();
      if (term) sums[id] = sums[id] ? sums[id] + term : term;
    }
  }

  std::vector<Value> results;
  results.reserve(wanted.size());
  for (const Value value : wanted) {
    const Value sum = sums[value.id()];
    results.push_back(sum ? sum : broadcast(number(function, 0), value.type()));
  }
  return results;
}

}  // namespace vicinal::ir
