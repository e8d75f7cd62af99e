// What a sampled step trains on: some nodes, labelled edges or links.
#pragma once

#include <map>
#include <string_view>

#include "vicinal/gnn/bound_sample.hpp"
#include "vicinal/gnn/objective.hpp"

namespace vicinal {

/// By name. Every batch of a run has the same ones, among them the "seeds": the nodes whose outputs
/// the loss reads.
using Lists = std::map<std::string_view, Tensor>;

struct Batches {
  Index items;  ///< that an epoch goes through
  /// Of some of those, on the host.
  std::function<Lists(const std::vector<NodeId>& items, RandomKey key)> make;
  /// From such lists on the device: the loss's inputs, and the graphs from the seeds to its rows.
  std::function<void(const Lists&, const nn::Network&, const nn::Training&, BoundSample&)> bind;
};

/// The view's data set and the objective must outlive them.
Batches batches_of(const ViewShard& view, const Objective& objective, const Architecture& model,
                   DType dtype);

}  // namespace vicinal
