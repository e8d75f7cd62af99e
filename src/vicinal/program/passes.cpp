#include "vicinal/program/passes.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "vicinal/program/operations.hpp"

namespace vicinal {

std::vector<Node> needed_nodes(const OpGraph& graph, const std::vector<Value>& outputs) {
  std::vector<bool> needed(graph.value_count());
  for (const Value output : outputs) needed[output.id()] = true;
  std::vector<Node> nodes;
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    const auto is_needed = [&](Value value) { return needed[value.id()] && !value.info().tensor; };
    if (!node->op.has_effect && std::ranges::none_of(node->outputs, is_needed)) continue;
    for (const Value value : node->reads()) needed[value.id()] = true;
    nodes.push_back(*node);
  }
  std::ranges::reverse(nodes);
  return nodes;
}

void fuse_epilogues(std::vector<Node>& nodes, const std::vector<Value>& outputs) {
  std::map<Index, int> readers;
  for (const Value output : outputs) ++readers[output.id()];
  for (const Node& node : nodes) {
    for (const Value value : node.reads()) ++readers[value.id()];
  }

  std::vector<Node> fused;
  for (Node& node : nodes) {
    if (is_pointwise(node) && readers[node.inputs[0].id()] == 1) {
      // The op moves down to where the finish's operands exist, but never past an effect.
      const auto producer = std::find_if(fused.rbegin(), fused.rend(), [&](const Node& earlier) {
        return earlier.op.has_effect || earlier.outputs == node.inputs;
      });
      if (producer != fused.rend() && producer->op.takes_epilogue && producer->finish.empty()) {
        node.op = std::move(producer->op);
        node.inputs = std::move(producer->inputs);
        fused.erase(std::next(producer).base());
      }
    }
    fused.push_back(std::move(node));
  }
  nodes = std::move(fused);
}

}  // namespace vicinal
