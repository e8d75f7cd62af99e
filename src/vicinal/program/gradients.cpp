#include "vicinal/program/gradients.hpp"

#include <algorithm>

#include "vicinal/program/operations.hpp"
#include "vicinal/program/shapes.hpp"

namespace vicinal {
namespace {

/// For each value, whether it is one of `sources` or is computed from one.
std::vector<bool> downstream_of(const OpGraph& graph, const std::vector<Value>& sources) {
  std::vector<bool> reached(graph.value_count());
  for (const Value source : sources) reached.at(source.id()) = true;
  for (const Node& node : graph.nodes()) {
    if (std::ranges::none_of(node.reads(), [&](Value value) { return reached[value.id()]; })) {
      continue;
    }
    for (const Value output : node.outputs) reached[output.id()] = true;
  }
  return reached;
}

/// The gradient just after the bias is added. Where dropout kept a value, the node's output has
/// ReLU's sign, and where it did not, the gate does not matter.
Value before_finish(const Node& node, Value gradient) {
  const Finish& finish = node.finish;
  return pointwise(gradient, {.gate = finish.relu ? node.outputs.front() : finish.gate,
                              .dropout = finish.dropout});
}

}  // namespace

std::vector<Value> gradients(Value output, Value output_gradient,
                             const std::vector<Value>& wanted) {
  require_shape("gradients", "output's gradient", output_gradient, output.shape(), output.dtype());
  const OpGraph& graph = output.graph();
  const std::vector<bool> needed = downstream_of(graph, wanted);
  std::vector<Value> sums(needed.size());
  const auto contribute = [&](Value to, Value gradient) {
    Value& sum = sums[to.id()];
    sum = sum ? add(sum, gradient) : gradient;
  };

  contribute(output, output_gradient);
  for (Index position = std::ssize(graph.nodes()) - 1; position >= 0; --position) {
    const Node& node = graph.nodes()[position];
    if (node.outputs.empty()) continue;
    const Index result = node.outputs.front().id();
    if (!sums[result] || !needed[result]) continue;

    const Value gradient = before_finish(node, sums[result]);
    const Value bias = node.finish.bias;
    if (bias && needed[bias.id()]) contribute(bias, column_sum(gradient));
    // The last input, often a weight, goes first: the others' gradients are the large ones.
    for (int input = static_cast<int>(node.inputs.size()) - 1; input >= 0; --input) {
      if (!needed[node.inputs[input].id()]) continue;
      if (!node.op.gradient) throw InputError(fmt::format("{} has no gradient", node.op.name));
      contribute(node.inputs[input], node.op.gradient(node, input, gradient));
    }
  }

  std::vector<Value> results;
  for (const Value value : wanted) {
    results.push_back(sums[value.id()]);
    if (results.back()) continue;
    throw InputError(fmt::format(
        "gradients: the output does not depend on value {} of those wanted", results.size() - 1));
  }
  return results;
}

}  // namespace vicinal
