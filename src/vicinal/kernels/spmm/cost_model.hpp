// Chooses how to exchange from sizes and nominal rates alone, so that every run chooses the same.
#pragma once

#include "vicinal/graph/shard.hpp"
#include "vicinal/kernels/spmm/plan.hpp"

namespace vicinal {

/// What a rank would reduce under the columns strategy. The halo has its group's other ranks too.
struct GroupSize {
  int ranks;
  ShardSize size;
};

struct ExchangeProblem {
  ShardSize size;  ///< of each count, the largest on any rank
  Index width;
  bool on_gpu;
  Link link;
  bool one_sided;                      ///< whether the direct strategy may be chosen
  Index memory_bytes;                  ///< of a device, for each rank on it
  bool gets_cross_network = false;     ///< then each row read is a message of its own
  double bandwidth = 0;                ///< of the link, in bytes a second; 0 for its nominal one
  std::vector<GroupSize> groups = {};  ///< for each number of slices that may be chosen
};

/// For a tuning that names its strategy, and its pieces and slices if that has any.
double predict_seconds(const ExchangeProblem& problem, const Tuning& tuning);

/// Whether the knobs that are set leave the direct strategy open.
bool suits_direct(const Tuning& tuning);

/// Fills in the strategy, the pieces and the slices where the tuning leaves them open.
Tuning choose_exchange(const ExchangeProblem& problem, Tuning tuning);

/// All ranks call this together, and get the same.
ExchangeProblem describe_exchange(const ShardEdges& edges, Index width);
/// The same, where the columns strategy may be chosen.
ExchangeProblem describe_with_groups(const ShardEdges& edges, Index width);

}  // namespace vicinal
