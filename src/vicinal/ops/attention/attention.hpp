// Attention over in-edges: scores, softmax, dropout and the weighted sum in one pass. Nothing is
// stored for an edge; the gradient computes the scores again.
#pragma once

#include <memory>

#include "vicinal/core/cost.hpp"
#include "vicinal/ops/aggregate/halo_gather.hpp"

namespace vicinal {

/// The score of an edge in one head, from its source's value v and scalar u, and its target's query
/// q and scalar t.
enum class Scoring : std::uint8_t {
  additive,  ///< leaky_relu(u + t), as in GAT
  dot,       ///< (v . q) u t, as in AGNN
  gatv2,     ///< vector . leaky_relu(v + q)
};

constexpr bool reads_queries(Scoring scoring) {
  return scoring != Scoring::additive;
}

constexpr bool reads_scalars(Scoring scoring) {
  return scoring != Scoring::gatv2;
}

struct AttentionForm {
  Scoring scoring = Scoring::additive;
  Index heads = 1;     ///< each has an equal run of the columns
  float slope = 0.2F;  ///< of the leaky ReLU
  /// Of the coefficients. It draws by the ids of an edge's ends, and anew for each repeat of it.
  Dropout dropout = {};
};

/// What the scoring does not read stays absent. Values and queries are of one type.
template <class Rows, class Floats>
struct AttentionOperands {
  Rows values;
  Rows queries = {};
  Floats source_scalars = {};  ///< nodes by heads
  Floats target_scalars = {};
  Floats vector = {};  ///< one row, as wide as the values
};

/// A node without in-edges gets 0.
struct Attention {
  AttentionForm form;
  AttentionOperands<ConstAnyMatrix, ConstMatrix> inputs;
  AnyMatrix output;
  Matrix log_sums;  ///< nodes by heads: of each softmax, for the gradient
};

struct AttentionGradient {
  Attention forward;  ///< as it ran
  ConstAnyMatrix output_gradient;
  /// That of the vector is this rank's term of it.
  AttentionOperands<AnyMatrix, Matrix> gradients;
};

struct AttentionOptions {
  bool backward = true;
  bool adds_self_loops = true;  ///< each node then has exactly one
  Tuning tuning = {};
  Index width = 64;  ///< that the exchange is chosen for
};

struct AttentionSize {
  Scoring scoring;
  Index heads;
  Index width;
  DType dtype;
};

inline AttentionSize size_of(const Attention& op) {
  return {op.form.scoring, op.form.heads, op.inputs.values.columns, op.inputs.values.dtype};
}

struct Sweep;

/// One graph, planned for any form and width, as AggregatePlan is. It ignores the edges' weights.
class AttentionPlan {
 public:
  /// The edges in one direction.
  struct Side {
    std::shared_ptr<const HaloGather> passes;
    Tensor repeats = {};  ///< see `number_repeats`; only dropout reads them
    Tensor ids = {};      ///< of its columns in the whole graph; absent where the two are the same
  };

  explicit AttentionPlan(const GraphShare& graph, const AttentionOptions& options = {});
  /// On edges that are already planned, for a rank that is alone. Only the gradient needs
  /// `outgoing`.
  AttentionPlan(SharedCommunicator communicator, Side incoming, Side outgoing)
      : communicator_(std::move(communicator)),
        incoming_(std::move(incoming)),
        outgoing_(std::move(outgoing)) {}

  Communicator& communicator() const { return *communicator_; }
  Index nodes() const { return incoming_.passes->plan().rows(); }
  /// The same as `nodes`, unless the edges join two sets of nodes.
  Index sources() const { return incoming_.passes->own_columns(); }
  Tuning tuning(Index width) const { return incoming_.passes->tuning(width); }
  Index rows_moved() const { return incoming_.passes->rows_moved(); }
  Cost cost(AttentionSize size) const;
  Cost gradient_cost(AttentionSize size) const;

  Index forward_workspace_bytes(AttentionSize size) const;
  Index backward_workspace_bytes(AttentionSize size) const;
  void forward(const Attention& op, const Storage& workspace) const;
  void backward(const AttentionGradient& op, const Storage& workspace) const;

 private:
  static Side plan_side(const GraphShare& graph, ShareEdges edges, const AttentionOptions& options);
  static Index sweep_bytes(const Side& side, Index width, Index gathered_words);
  const Side& outgoing() const;
  void run(const Side& side, Sweep sweep, const Storage& workspace) const;

  SharedCommunicator communicator_;
  Side incoming_;
  Side outgoing_;
};

namespace reference {
/// With a self loop at each node.
void run(const Graph& graph, const Attention& op);
void run(const Graph& graph, const AttentionGradient& op);
}  // namespace reference

}  // namespace vicinal
