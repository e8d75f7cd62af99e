// Any message function of an exported GNN, written in the IR's ops so that it becomes a region.
#pragma once

#include <map>

#include "vicinal/import/algorithms.hpp"
#include "vicinal/import/graph_ops.hpp"
#include "vicinal/import/sketch.hpp"

namespace vicinal::imported {

/// It sees through what earlier layers stored for each edge, and nothing then runs those.
class EdgeFormula {
 public:
  /// Of an edge, that a region maps linearly.
  static constexpr Index most_features = 16;

  /// `updates` are the scatter's, as [edge, head, channel].
  EdgeFormula(const Scatter& scatter, const Array& updates);

  /// An SpMM would read a softmax, or a map of the edge's features, from memory.
  bool needs_a_region() const;
  /// Absent if no features are mapped, and no rows are gathered by another index than the targets.
  std::optional<KeptGraph> keep_graph(Index target_count) const;
  /// [target, column], with 0 where no edge arrives. Empty if no region can hold the formula.
  Array reduced(const KeptGraph& graph, Join join);

 private:
  std::optional<Expr> logits_of(Expr weight) const;
  bool joins(Expr value, Expr term, Join join) const;

  Value on_edges(Expr value, Expr channel);
  Value written(Expr value, Expr channel);
  Value chosen(Expr choice, Expr channel);
  Value loaded(Expr load, Expr channel);
  Value condition(Expr test, Expr channel);
  Value operand(Expr value, Expr channel, Expr row, ir::Rows rows);

  Sketch sketch_;
  Array targets_;
  Expr target_;
  Expr source_;  ///< without a builder if there is none
  KeptGraph graph_{};
  std::map<std::pair<int, int>, Value> known_;
  int arguments_ = 0;
  bool fits_ = true;
};

}  // namespace vicinal::imported
