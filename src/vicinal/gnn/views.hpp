// Which edges carry messages for which items. A task on nodes has one view, of the whole graph. A
// split by time has one for each cut, and many graphs have one for each mini-batch.
#pragma once

#include <cmath>

#include "vicinal/gnn/carrying.hpp"
#include "vicinal/halo/partition.hpp"

namespace vicinal {

struct View {
  /// The edges that carry messages, with their features, and the nodes'. It has labels and a split
  /// if those are of nodes; and of many graphs, `graph_of` numbers them as `items` does.
  Dataset data;
  std::vector<NodeId> relations = {};  ///< of each entry of the incoming matrix
  /// The data set's edges or graphs that get logits here. Of nodes, those for which they count; or
  /// none for all.
  std::vector<NodeId> items = {};
  double cut = HUGE_VAL;  ///< the time from which nodes are not yet there
  bool trains = true;
  bool scores = true;
};

struct ViewOptions {
  bool adds_reverses = true;    ///< of typed edges, each as a relation of its own
  bool is_for_training = true;  ///< or else every item is scored, in the split or not
  Index batch_size = 128;
  std::uint64_t seed = 0;
  Holdout holdout = {};  ///< of a trained model
};

/// Each item is scored in one.
std::vector<View> views_of(const Dataset& data, const ViewOptions& options);

/// See Architecture::relation_targets.
std::vector<Index> relation_targets(const Dataset& data, bool adds_reverses);

/// Gives each rank whole graphs.
Partition partition_by_graph(const View& view, int ranks);

}  // namespace vicinal
