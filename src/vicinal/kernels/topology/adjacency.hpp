// A topology's edges, grouped by one of their ends. Each part is planned when it is first asked
// for, by all ranks together.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "vicinal/kernels/spmm/halo.hpp"
#include "vicinal/kernels/topology/edge_list.hpp"

namespace vicinal {

struct TopologyOptions {
  Tuning tuning = {};
  Index width = 128;  ///< that the exchange is chosen for; any other runs too
  Omit omit = Omit::nothing;
};

class Adjacency {
 public:
  explicit Adjacency(Context& context) : context_(&context) {}
  Adjacency(const Adjacency&) = delete;
  Adjacency& operator=(const Adjacency&) = delete;
  virtual ~Adjacency() = default;

  virtual Index entries() const = 0;
  /// Every entry in chunks, with a pass for each piece of the halo.
  virtual const HaloSpmm& passes() const = 0;
  /// The fastest way to reduce rows: those passes, dense blocks, or another strategy.
  virtual const SpmmPlan& plan(Reduction /*reduction*/) const { return passes(); }
  /// Of those two, what has been planned.
  virtual const SpmmPlan& in_use() const { return passes(); }

  /// Each entry's weight times its neighbour's scale, for that plan. Either factor may be absent.
  Tensor factors(const SpmmPlan& plan, bool is_weighted, const Tensor& neighbor_scales) const;
  /// See `number_repeats`. The first call waits for a GPU.
  const Tensor& repeats() const;
  /// Of its rows and its halo in the whole graph; absent where they are their numbers.
  virtual Tensor node_ids() const { return {}; }
  /// On the host: each row's count of entries, or the sum of their weights; plus `added`, if any.
  virtual Tensor degrees(bool is_weighted, const Tensor& added) const = 0;

 protected:
  Context& context() const { return *context_; }
  /// For what is planned late. A framework's threads may share one topology.
  std::scoped_lock<std::recursive_mutex> lock() const { return std::scoped_lock(mutex_); }

 private:
  virtual Tensor find_repeats() const = 0;
  /// On the device.
  virtual Tensor weights() const { return {}; }
  virtual Tensor with_halo(const Tensor& of_rows) const { return of_rows; }

  struct Factors {
    Tensor scales;  ///< kept, so that their address names no others
    Tensor values;
  };

  Context* context_;
  mutable std::recursive_mutex mutex_;
  mutable std::optional<Tensor> repeats_;
  mutable std::map<std::tuple<const SpmmPlan*, bool, const float*>, Factors> factors_;
};

/// Of a rank's shard, from host memory.
class ShardAdjacency final : public Adjacency {
 public:
  /// `own_ids` are as in a GraphShard.
  ShardAdjacency(Context& context, ShardEdges edges, Tensor own_ids,
                 const TopologyOptions& options);

  const ShardEdges& edges() const { return edges_; }
  Index entries() const override { return edges_.matrix.entries(); }
  const HaloSpmm& passes() const override;
  const SpmmPlan& plan(Reduction reduction) const override;
  const SpmmPlan& in_use() const override { return special_ ? *special_ : passes(); }
  Tensor node_ids() const override;
  Tensor degrees(bool is_weighted, const Tensor& added) const override;

 private:
  Tensor find_repeats() const override;
  Tensor weights() const override { return context().to_device(edges_.matrix.values); }
  Tensor with_halo(const Tensor& of_rows) const override;

  Tensor own_ids_;
  ShardEdges edges_;
  TopologyOptions options_;
  mutable std::unique_ptr<const HaloSpmm> passes_;
  mutable bool has_chosen_ = false;
  mutable std::unique_ptr<const SpmmPlan> special_;  ///< dense blocks, direct or columns
  mutable std::optional<Tensor> node_ids_;
};

/// Of a list of edges that was sorted on its device. That costs little enough for a mini-batch.
class ListAdjacency final : public Adjacency {
 public:
  ListAdjacency(Context& context, SortedEdges edges, Blocks blocks = Blocks::never);

  /// See Topology::tuned.
  std::shared_ptr<const ListAdjacency> tuned(Blocks blocks) const;

  const SortedEdges& sorted() const { return edges_; }
  Index entries() const override { return edges_.matrix.indices.size(); }
  const HaloSpmm& passes() const override { return passes_; }
  const SpmmPlan& plan(Reduction reduction) const override;
  Tensor degrees(bool is_weighted, const Tensor& added) const override;

 private:
  Tensor find_repeats() const override;
  Csr pattern_on_host() const;

  SortedEdges edges_;
  HaloSpmm passes_;
  mutable Blocks unplanned_blocks_;
  mutable std::unique_ptr<const SpmmPlan> blocked_;
};

}  // namespace vicinal
