// The graph ops on a caller's own list of edges. Unlike the other plans, these join any two sets of
// nodes, take their factors with each call, and cost little to make: they are what a framework's
// layers are built on. Workspaces come from the context.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>

#include "vicinal/ops/aggregate/extreme_gradient.hpp"
#include "vicinal/ops/attention/attention.hpp"
#include "vicinal/ops/edges/edges.hpp"
#include "vicinal/ops/listed/edge_list.hpp"

namespace vicinal {

/// The edges in one direction, planned for any width. It never changes, and copies share it. A
/// value for each edge lies in the order of the edges' numbers, or in that of the entries.
class ListedPlan {
 public:
  /// A quick plan, which visits the rows in their order.
  ListedPlan(Context& context, SortedEdges edges);

  /// With the search for a visit order. Its results have the same bits.
  ListedPlan tuned() const;
  /// A quick plan, unless the edges are symmetric and this one is tuned: then it is shared.
  ListedPlan transposed() const;

  Context& context() const { return *context_; }
  Index rows() const { return edges_.matrix.rows; }
  Index columns() const { return edges_.matrix.columns; }
  Index entries() const { return edges_.matrix.indices.size(); }
  Index edges() const { return edges_.count; }

  const SortedEdges& sorted() const { return edges_; }
  const std::shared_ptr<const HaloGather>& passes() const { return passes_; }

  /// See `number_repeats`. They are found at the first call, which waits for a GPU.
  const Tensor& repeats() const;

  /// Each entry's column, and then each one's row, as a contiguous int32 matrix of two rows.
  void write_ends(const Tensor& ends) const;

  void to_entries(const float* of_edges, float* of_entries) const;
  /// An edge that was left out gets 0.
  void to_edges(const float* of_entries, float* of_edges) const;

  // Their values are in the order of the entries.
  void run(const Gather& gather) const;
  void run(const EdgeDot& op) const;
  void run(const EdgeSoftmax& op) const;

 private:
  struct Repeats {
    std::mutex mutex;
    std::optional<Tensor> numbers;
  };

  void run_padded(Gather gather) const;

  Context* context_;
  SortedEdges edges_;
  std::shared_ptr<const HaloGather> passes_;
  std::shared_ptr<Repeats> repeats_ = std::make_shared<Repeats>();
  bool is_tuned_ = false;
};

/// A plan by target, and its transpose.
struct ListedSides {
  const ListedPlan& incoming;
  const ListedPlan& outgoing;
};

enum class Degrees : std::uint8_t {
  mean,  ///< one over the target's in-degree
  gcn,   ///< one over the roots of both ends' in-degrees, or 0
};

/// A factor for each entry of `side`, which is the plan by target or its transpose.
void write_factors(Degrees kind, const ListedPlan& incoming, const ListedPlan& side,
                   float* factors);

void run(const ListedSides& sides, const ExtremeGradient& op);
void run(const ListedPlan& incoming, const Attention& op);
void run(const ListedSides& sides, const AttentionGradient& op);

}  // namespace vicinal
