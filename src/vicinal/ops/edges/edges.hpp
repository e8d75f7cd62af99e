// Ops on one float for each edge, for layers that fused attention does not cover. The values lie
// in the order of the share's incoming matrix: an edge belongs to the rank of its target.
#pragma once

#include <optional>

#include "vicinal/ops/aggregate/halo_gather.hpp"

namespace vicinal {

/// For each edge, the dot product of its source's row and its target's.
struct EdgeDot {
  ConstAnyMatrix sources;
  ConstAnyMatrix targets;
  float* output;
};

/// The softmax over each node's in-edges. Given the gradient at a softmax, and that softmax as the
/// input, it gives the gradient at the scores.
struct EdgeSoftmax {
  const float* input;
  float* output;
  const float* gradient = nullptr;
};

/// Each node sums weight * input over its in-edges, or over its out-edges if `reversed`.
struct EdgeSum {
  const float* weights;
  ConstAnyMatrix input;
  AnyMatrix output;
  bool reversed = false;
};

/// One graph, planned for any width, as AggregatePlan is. It ignores the graph's own weights.
class EdgePlan {
 public:
  explicit EdgePlan(const GraphShare& graph, const Tuning& tuning = {});

  Communicator& communicator() const { return *communicator_; }
  Index nodes() const { return incoming_.plan().rows(); }
  Index edges() const { return incoming_.plan().entries(); }
  /// Enough for any of the ops.
  Index workspace_bytes(Index width, DType dtype) const;

  void run(const EdgeDot& op, const Storage& workspace) const;
  void run(const EdgeSoftmax& op) const;
  void run(const EdgeSum& op, const Storage& workspace) const;

 private:
  /// The weights stay with the targets. So each rank sums for every source that it names, and the
  /// sums for its halo go back to their owners, who add them up in a fixed order.
  struct Reverse {
    Tensor order;  ///< int64: each entry's place in the incoming matrix
    Csr matrix;    ///< rows of the own nodes and the halo
  };

  EdgePlan(const GraphShare& graph, const Tuning& tuning, const Reverse& reverse);
  static Reverse reverse_of(const Csr& incoming);
  void sum_reversed(const EdgeSum& op, const Storage& workspace) const;

  SharedCommunicator communicator_;
  std::shared_ptr<const HaloPlan> halo_;
  HaloGather incoming_;
  Tensor offsets_;
  Tensor reverse_order_;
  GatherPlan reverse_;
  std::optional<GatherPlan> returns_;  ///< over the rows of `reverse_`, and those that came back
};

/// output[i] = input[order[i]], or if it scatters, output[order[i]] = input[i].
struct Reorder {
  Index count;
  const Index* order;
  const float* input;
  float* output;
  bool scatters = false;

  VICINAL_HOST_DEVICE void move(Index i) const {
    output[scatters ? order[i] : i] = input[scatters ? i : order[i]];
  }
};

// The kernels, on the context's device.
void run(Context& context, const EdgeDot& op, const Walk& walk);
void run(Context& context, const EdgeSoftmax& op, const Tensor& offsets);
void run(Context& context, const Reorder& op);

namespace cpu {
void run(Context& context, const EdgeDot& op, const Walk& walk);
void run(Context& context, const EdgeSoftmax& op, std::span<const Index> offsets);
void run(Context& context, const Reorder& op);
}  // namespace cpu

namespace cuda {
void run(Context& context, const EdgeDot& op, const Walk& walk);
void run(Context& context, const EdgeSoftmax& op, std::span<const Index> offsets);
void run(Context& context, const Reorder& op);
}  // namespace cuda

namespace reference {
void run(const Graph& graph, const EdgeDot& op);
void run(const Graph& graph, const EdgeSoftmax& op);
void run(const Graph& graph, const EdgeSum& op);
}  // namespace reference

}  // namespace vicinal
