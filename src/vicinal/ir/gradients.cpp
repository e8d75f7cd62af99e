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

std::vector<Value> gradients(const std::vector<Value>& outputs,
                             const std::vector<Value>& output_gradients,
                             const std::vector<Value>& wanted) {
  if (outputs.empty()) return std::vector<Value>(wanted.size());
  const std::vector<const Node*> nodes = nodes_behind(outputs);
  const std::vector<bool> needed =
      downstream_of(nodes, outputs.front().function().value_count(), wanted);
  std::vector<Value> sums(needed.size());
  const auto add = [&](Value value, Value term) {
    Value& sum = sums[value.id()];
    if (term) sum = sum ? sum + term : term;
  };
  for (std::size_t i = 0; const Value output : outputs) {
    const Value given = output_gradients.at(i++);
    if (given.type() != output.type()) {
      refuse("gradients", "a gradient of the output's type", {output, given});
    }
    add(output, given);
  }

  for (auto place = nodes.rbegin(); place != nodes.rend(); ++place) {
    const Node& node = **place;
    for (std::size_t i = 1; i < node.outputs.size(); ++i) {
      if (!sums[node.outputs[i].id()]) continue;
      throw InputError(node.primitive->name() + " has no second gradient");
    }
    const Value gradient = sums[node.outputs.front().id()];
    // The last input, often a weight, goes first: the others' gradients are the large ones.
    for (int input = static_cast<int>(node.inputs.size()) - 1; gradient && input >= 0; --input) {
      const Value at = node.inputs[input];
      if (needed[at.id()]) add(at, node.primitive->gradient(node, input, gradient));
    }
  }

  std::vector<Value> results(wanted.size());
  std::ranges::transform(wanted, results.begin(), [&](Value value) { return sums[value.id()]; });
  return results;
}

std::vector<Value> gradients(Value output, Value output_gradient,
                             const std::vector<Value>& wanted) {
  std::vector<Value> results = gradients(std::vector{output}, std::vector{output_gradient}, wanted);
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (!results[i]) results[i] = broadcast(number(output.function(), 0), wanted[i].type());
  }
  return results;
}

}  // namespace vicinal::ir
