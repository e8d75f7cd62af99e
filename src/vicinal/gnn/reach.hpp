// The nodes whose rows a loss or a metric depends on, hop by hop.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "vicinal/gnn/view_shard.hpp"
#include "vicinal/ir/pruning.hpp"

namespace vicinal {

/// Whether the others are not worth computing. A picked row or edge costs more than one of all,
/// which are visited community by community.
constexpr bool are_few(Index some, Index all) {
  return 4 * some <= all;
}

/// These nodes and the sources of their edges. Both lists rise.
std::vector<NodeId> with_sources(const Csr& graph, const std::vector<NodeId>& nodes);

/// The ranks of a job make theirs together.
class Reach {
 public:
  /// Of all nodes.
  Reach() = default;
  /// From these rows of the shard, which rise. `prunes` is as in TrainOptions.
  Reach(const GraphShard& graph, std::vector<NodeId> rows, std::optional<bool> prunes);
  /// Of these rows alone, whose logits come from elsewhere.
  explicit Reach(std::vector<NodeId> rows) : hops_(0), levels_{std::move(rows), {}} {}

  /// See ir::Pruning. None if all rows are computed.
  std::optional<int> hops() const { return hops_; }
  Index size() const { return hops_ ? std::ssize(levels_.front()) : 0; }
  /// Of a host tensor with a row for each node, those that get logits.
  Tensor pick(const Tensor& rows) const;
  /// The view keeps the topologies under that name.
  void bind(const ir::Pruning& pruning, const ViewShard& view, const std::string& name,
            Bindings& bindings) const;

 private:
  std::optional<int> hops_;
  std::vector<std::vector<NodeId>> levels_;  ///< the last is empty, and stands for all
};

}  // namespace vicinal
