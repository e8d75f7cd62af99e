// Message functions that are written once, and run both on the IR and on the float64 reference.
#pragma once

#include <cmath>
#include <functional>
#include <vector>

#include "tests/support/exact.hpp"
#include "tests/support/workbench.hpp"

namespace vicinal::test {

struct MessageCase {
  Index heads = 2;
  Index channels = 4;
  DType dtype = DType::float32;
  Tuning tuning = {};
  float size = 1;  ///< of `s`
};

/// What a message function may read.
template <class Edges, class Value>
struct Given {
  const Edges& graph;
  MessageCase sizes;
  Value x;  ///< these two have a row for each node
  Value y;
  Value s;  ///< these two a number for each node and head
  Value t;
  Value vector;  ///< one row
  Value matrix;  ///< from the edge features to the width
  Value edge_features;

  /// Of a dot product, so that it stays near 1.
  float norm() const { return 1 / std::sqrt(static_cast<float>(sizes.channels)); }
  std::vector<Value> differentiable() const { return {x, y, s, t, vector, matrix}; }
};

using OnIr = Given<ir::GraphRef, ir::Value>;
using OnReference = Given<exact::EdgeList, exact::Value>;

/// From a generic lambda that gives a value on nodes.
struct MessageFunction {
  template <class Body>
  explicit MessageFunction(const Body& body) : on_ir(body), on_reference(body) {}

  std::function<ir::Value(const OnIr&)> on_ir;
  std::function<exact::Value(const OnReference&)> on_reference;
};

/// A smooth one has no kink, at which rounding to 16 bits could turn a gradient.
MessageFunction random_message_function(std::uint64_t seed, bool is_smooth);

/// Its output, and then its gradients.
std::vector<ir::Value> build(Workbench& bench, const MessageCase& test,
                             const MessageFunction& function);

/// Compares those with the reference. All ranks call it together.
void expect_messages(const GraphShard& shard, const MessageCase& test,
                     const MessageFunction& function);

}  // namespace vicinal::test
