// What a sampled step trains on: some nodes, labelled edges or links.
#pragma once

#include "vicinal/gnn/objective.hpp"

namespace vicinal {

struct SeedBatch {
  std::vector<NodeId> seeds;  ///< the nodes whose outputs the loss reads, rising
  /// The loss's inputs, and the graphs from the seeds to its rows.
  std::function<void(const nn::Network&, const nn::Training&, Bindings&)> bind;
};

struct Batches {
  Index items;  ///< that an epoch goes through
  /// Of some of those. Any thread may call it.
  std::function<SeedBatch(const std::vector<NodeId>& items, RandomKey key)> make;
};

/// The view's data set and the objective must outlive them.
Batches batches_of(const ViewShard& view, const Objective& objective, const Architecture& model);

}  // namespace vicinal
