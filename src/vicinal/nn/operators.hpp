// Single ops as functions of their own, for callers that bring the rest: the `aggregate` command,
// PyTorch's autograd and imported models.
#pragma once

#include <compare>
#include <vector>

#include "vicinal/ir/function.hpp"
#include "vicinal/nn/layer.hpp"

namespace vicinal::nn {

/// Of the neighbours' rows, each times its edge's weight. The gradient of a weighted extreme needs
/// float32.
Value aggregate(GraphRef graph, Value x, Reduce reduce);

/// GAT's, from a number for each head at each end.
Value additive_attention(GraphRef graph, Value values, Value of_sources, Value of_targets,
                         float slope, const DropoutRate& rate = {});

enum class OperatorKind : std::uint8_t {
  additive_attention,  ///< of values, and of the sources' and the targets' numbers
  dot_attention,       ///< of values, queries, and those numbers as factors
  gatv2_attention,     ///< of values, queries and a vector
  max,                 ///< of rows, and perhaps a scalar on each edge
  min,
  edge_dot,               ///< of the sources' and the targets' rows
  edge_softmax,           ///< of a scalar on each edge
  edge_softmax_gradient,  ///< of that softmax, and the gradient at it
};

struct OperatorForm {
  OperatorKind kind;
  DType dtype = DType::float32;
  Index heads = 1;
  Index width = 1;
  bool is_weighted = false;
  float slope = 0;
  float dropout = 0;

  auto operator<=>(const OperatorForm&) const = default;
};

/// On a bipartite graph.
struct Operator {
  explicit Operator(const OperatorForm& form);

  Function function;
  GraphRef graph;
  std::vector<Value> inputs;
  /// An attention has three: see SoftmaxSum.
  std::vector<Value> outputs;
  /// Of those that give rows for the targets. An extreme has one, at its rows.
  Value output_gradient;
  std::vector<Value> gradients;
};

}  // namespace vicinal::nn
