// Draws a few of each node's in-edges, hop by hop from some seeds.
#pragma once

#include <span>
#include <vector>

#include "vicinal/core/random.hpp"
#include "vicinal/graph/csr.hpp"

namespace vicinal {

inline constexpr Index all_neighbors = -1;

struct SamplerOptions {
  /// For each hop, the most edges of a node and a relation: one number for all, or one for each.
  std::vector<std::vector<Index>> fanouts;
  // Each is absent, or has a value for each entry of the matrix.
  Tensor relations = {};  ///< int32
  Tensor weights = {};    ///< float32: an edge's chance is in proportion, and none at 0
  Tensor times = {};      ///< int64: only edges up to the seed's time are drawn
  bool replaces = false;
  bool takes_latest = false;  ///< in place of a draw
  bool is_disjoint = false;   ///< each seed gets nodes of its own, as it always does by time
};

struct Sample {
  std::vector<NodeId> nodes = {};    ///< the seeds, and then the others as they were met
  std::vector<NodeId> roots = {};    ///< each one's seed, by its place, if they are disjoint
  std::vector<Index> hop_ends = {};  ///< among the nodes: of the seeds, and of each hop

  std::vector<Index> offsets{0};     ///< of the edges into each node but those of the last hop
  std::vector<NodeId> sources = {};  ///< places among the nodes
  std::vector<Index> entries = {};   ///< in the matrix; they rise within a node
  std::vector<float> scales = {};    ///< how many edges each stands for
};

/// A node's edges are drawn in the hop after it is first met, by the key and its id alone. So the
/// threads change nothing. It serves several callers at once.
class Sampler {
 public:
  /// Throws an InputError if the options do not fit the matrix.
  Sampler(Csr incoming, SamplerOptions options);

  /// `times` are the seeds', if the edges have any.
  Sample operator()(std::span<const NodeId> seeds, RandomKey key,
                    std::span<const Index> times = {}) const;

 private:
  Csr incoming_;
  SamplerOptions options_;
};

}  // namespace vicinal
