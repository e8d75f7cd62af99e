// Neighbour aggregation: y[v] reduces weight * x[u] over the edges from u to v.
#pragma once

#include <memory>
#include <string_view>

#include "vicinal/core/cost.hpp"
#include "vicinal/graph/share.hpp"
#include "vicinal/ops/aggregate/gatherer.hpp"

namespace vicinal {

/// A node without in-edges gets 0 from the first four. `mean` divides by the number of edges, and
/// `gcn` is the sum under PyG's gcn_norm, self loops included.
enum class Reduce : std::uint8_t { sum, mean, max, min, gcn };

Reduce parse_reduce(std::string_view name);
std::string_view name_of(Reduce reduce);

constexpr bool is_linear(Reduce reduce) {
  return reduce != Reduce::max && reduce != Reduce::min;
}

struct AggregateOptions {
  Reduce reduce = Reduce::sum;
  /// Whether to plan the gradient too, which takes a second copy of a graph that is not symmetric.
  bool backward = true;
  Tuning tuning = {};
  Index width = 128;  ///< that the exchange is chosen for; any other runs too
  Omit omit = Omit::nothing;
  bool adds_self_loops = true;  ///< of gcn: without it, loops are edges like any other
  float self_weight = 0;        ///< of sum and mean: this times a node's own row is added
};

struct Aggregate {
  ConstAnyMatrix input;
  AnyMatrix output;
  Epilogue epilogue = {};
};

struct AggregateGradient {
  ConstAnyMatrix output_gradient;
  AnyMatrix input_gradient;
  /// What the forward pass read, and gave without an epilogue. Only max and min need them.
  ConstAnyMatrix input = {};
  ConstAnyMatrix output = {};
  Epilogue epilogue = {};
};

/// One graph and one reduction, planned for any width and type of float. Running allocates nothing
/// and changes nothing in the plan. Rows go in and out in the order of the graph or share, on the
/// context's device. The ranks of a job make their plans together, and run them together.
class AggregatePlan {
 public:
  explicit AggregatePlan(const GraphShare& graph, const AggregateOptions& options = {});
  AggregatePlan(Context& context, const Graph& graph, const AggregateOptions& options = {})
      : AggregatePlan(GraphShare(context, graph), options) {}

  Communicator& communicator() const { return *communicator_; }
  Reduce reduce() const { return reduce_; }
  Index nodes() const { return nodes_; }
  Tuning tuning(Index width) const { return incoming_.plan->tuning(width); }
  /// That a forward pass multiplies in dense blocks.
  Index dense_edges() const { return dense_edges_; }
  /// That come to this rank in one forward pass.
  Index rows_moved() const { return incoming_.plan->rows_moved(); }
  Cost cost(Index width, DType dtype = DType::float32) const;
  Cost gradient_cost(Index width, DType dtype = DType::float32) const;

  /// What the transport allocates for a forward pass, beside the workspace.
  Index window_bytes(Index width, DType dtype = DType::float32) const {
    return incoming_.plan->window_bytes({width, dtype});
  }
  Index forward_workspace_bytes(Index width, DType dtype = DType::float32) const;
  Index backward_workspace_bytes(Index width, DType dtype = DType::float32) const;
  void forward(const Aggregate& op, const Storage& workspace) const;
  void backward(const AggregateGradient& op, const Storage& workspace) const;

 private:
  /// The edges, grouped by one of their ends, with the factor that each message gets.
  struct Side {
    std::shared_ptr<const Gatherer> plan;
    Tensor factors;
    Tensor row_factors = {};  ///< the same as products, if the plan has dense blocks
    Tensor column_factors = {};
  };

  const Side& outgoing() const;
  Gather gather(const Side& side, ConstAnyMatrix input, AnyMatrix output,
                const Epilogue& epilogue) const;

  SharedCommunicator communicator_;
  Reduce reduce_;
  Index nodes_;
  Index columns_;  ///< the nodes and the halo
  Index edges_;
  Index dense_edges_ = 0;
  bool is_whole_;  ///< or else a part of each run is omitted, to time the rest
  Side incoming_;
  Side outgoing_;
  Tensor row_scale_;   ///< mean: one over each in-degree
  Tensor self_scale_;  ///< the factor of each node's own row
};

namespace reference {
void run(const Graph& graph, Reduce reduce, const Aggregate& op);
void run(const Graph& graph, Reduce reduce, const AggregateGradient& op);
}  // namespace reference

}  // namespace vicinal
