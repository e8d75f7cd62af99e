// Primitives that move rows between nodes and edges.
#pragma once

#include "vicinal/ir/function.hpp"
#include "vicinal/ir/scalar.hpp"

namespace vicinal::ir {

class OnGraph : public Primitive {
 public:
  OnGraph(GraphRef its_graph, End its_end) : graph(its_graph), end(its_end) {}

  std::string key() const override;

  GraphRef graph;
  End end;
};

class Gather final : public OnGraph {
 public:
  using OnGraph::OnGraph;

  std::string name() const override { return "gather"; }
  Value gradient(const Node& node, int input, Value gradient) const override;
};

class SegmentReduce final : public OnGraph {
 public:
  SegmentReduce(GraphRef its_graph, End its_end, Join its_join)
      : OnGraph(its_graph, its_end), join(its_join) {}

  std::string name() const override;
  Value gradient(const Node& node, int input, Value gradient) const override;

  Join join;
};

/// The sum of softmax(logits) * messages, in one pass. Its other two outputs, each segment's
/// largest logit and the inverse of its sum of exponentials, give the weights again.
class SoftmaxSum final : public OnGraph {
 public:
  using OnGraph::OnGraph;

  std::string name() const override { return "attention"; }
  Value gradient(const Node& node, int input, Value gradient) const override;
};

/// What the rows of an SpMM are multiplied by. Any may be absent.
struct SpmmFactors {
  Value of_row = {};         ///< a constant scalar at the end that is reduced to
  Value of_neighbor = {};    ///< likewise at the other
  Value of_edge = {};        ///< an input, which excludes the one before and the one after
  bool is_weighted = false;  ///< by the graph's own weights
  float self = 0;            ///< this times a node's own row is added to its sum
  Value addend = {};         ///< in place of that: the first sums each get one of its rows
};

/// A reduction of gathered rows that the tuned kernel can do. Its first input is those rows, and
/// its last the edges' values in the order of their entries, if it has any.
class Spmm final : public OnGraph {
 public:
  Spmm(GraphRef its_graph, End its_end, Join its_join, const SpmmFactors& its_factors)
      : OnGraph(its_graph, its_end), join(its_join), factors(its_factors) {}

  std::string name() const override {
    return end == End::target ? "aggregate" : "aggregate gradient";
  }
  std::string key() const override;
  Value gradient(const Node& node, int input, Value gradient) const override;
  bool takes_epilogue() const override { return true; }

  /// Whether it commutes with a product on the right.
  bool commutes() const { return join == Join::sum && graph.sources() == graph.targets(); }
  /// The same reduction of other rows.
  Value operator()(Value rows) const;

  Join join;
  SpmmFactors factors;
};

/// Scalars on edges, as the SpMM to that end reads them.
class InEntryOrder final : public OnGraph {
 public:
  using OnGraph::OnGraph;

  std::string name() const override { return "reorder"; }
  Value gradient(const Node& /*node*/, int /*input*/, Value gradient) const override {
    return gradient;  // which is on edges already
  }
};

class EdgeWeight final : public OnGraph {
 public:
  using OnGraph::OnGraph;
  std::string name() const override { return "edge weight"; }
};

/// One of a larger graph has no kernel, and must be bound.
class Degree final : public OnGraph {
 public:
  Degree(GraphRef its_graph, bool its_is_weighted, bool its_is_of_larger)
      : OnGraph(its_graph, End::target),
        is_weighted(its_is_weighted),
        is_of_larger(its_is_of_larger) {}

  std::string name() const override { return is_weighted ? "weighted degree" : "degree"; }
  std::string key() const override { return OnGraph::key() + (is_of_larger ? " larger" : ""); }

  bool is_weighted;
  bool is_of_larger;
};

/// Whether it is an input on edges, or an imported array that is viewed as one.
bool is_stored_on_edges(Value value);
Rows rows_at(GraphRef graph, End end);
Value gather(GraphRef graph, End end, Value rows);
Value segment_reduce(GraphRef graph, End end, Join join, Value messages);
Value softmax_sum(GraphRef graph, Value logits, Value messages);
Value spmm(GraphRef graph, End end, Join join, Value rows, const SpmmFactors& factors);

/// By each value's id, for those behind these: the most edges that a row has come along to `nodes`.
std::vector<int> hops_behind(const std::vector<Value>& values, Rows nodes);

}  // namespace vicinal::ir
