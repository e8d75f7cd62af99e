// Draws a few of each node's in-edges, hop by hop from some seeds, on either device.
#pragma once

#include "vicinal/graph/csr.hpp"
#include "vicinal/kernels/sample/row_store.hpp"

namespace vicinal {

struct SamplerOptions {
  // Each is absent, or has a value for each entry of the matrix.
  Tensor relations = {};  ///< int32
  Tensor weights = {};    ///< float32: an edge's chance is in proportion, and none at 0
  Tensor times = {};      ///< int64: only edges up to the seed's time are drawn
  bool replaces = false;
  bool takes_latest = false;  ///< in place of a draw
};

/// For each hop, the most edges of a node and a relation: one number for all, or one for each.
using Fanouts = std::vector<std::vector<Index>>;

// These hold a recording's lists.

struct Seeds {
  Tensor nodes;
  Tensor key = {};    ///< an int64, unless all neighbours are taken
  Tensor roots = {};  ///< 0, 1, 2 ... if each seed gets nodes of its own, as it must by time
  Tensor times = {};
};

/// Their targets rise, and any padding comes last.
struct DrawnEdges {
  Tensor sources;
  Tensor targets;
  Tensor entries;  ///< int64: in the matrix
  Tensor relations;
  Tensor scales;       ///< how many edges each stands for
  Tensor shares;       ///< one over how many of its relation were drawn for its target
  Tensor length = {};  ///< of one hop: an int64, which may be more than its room

  /// What `make` gives for each list, which it is told by its member.
  template <class Make>
  static DrawnEdges of_each(const Make& make) {
    return {make(&DrawnEdges::sources),   make(&DrawnEdges::targets), make(&DrawnEdges::entries),
            make(&DrawnEdges::relations), make(&DrawnEdges::scales),  make(&DrawnEdges::shares)};
  }
};

struct Sample {
  Tensor nodes;                        ///< the seeds, and then those of each hop as they were met
  Tensor roots;                        ///< each one's seed
  std::vector<Index> node_ends;        ///< of the seeds, and of each hop
  DrawnEdges edges = {};               ///< between places among the nodes
  std::vector<Index> edge_ends = {0};  ///< so many hold all edges up to each hop
};

/// A node's edges are drawn in the hop after it is first met, by the key and its id alone. So the
/// threads change nothing.
class Sampler {
 public:
  /// Throws an InputError if the options do not fit the matrix.
  Sampler(Context& context, const Csr& incoming, const SamplerOptions& options, Budget& budget);

  /// Throws an InputError if the fan-outs do not fit the relations.
  Sample operator()(Recording& recording, const Seeds& seeds, const Fanouts& fanouts) const;
  /// All entries of those rows, whose places are the targets. The sources are their columns.
  DrawnEdges entries_of(Recording& recording, const Tensor& rows) const;

  Residence residence() const { return sources_.residence(); }

 private:
  /// For the nodes from `first` on.
  DrawnEdges draw(Recording& recording, const Seeds& seeds, Index first,
                  const std::vector<Index>& fanouts) const;

  std::vector<Tensor> arrays_;  ///< that the draws point to
  Draws draws_{};
  RowStore sources_;
  Index relation_count_ = 1;
};

/// Adds the sources that are new to the sample's nodes, as one more hop, and gives their places.
Tensor add_nodes(Recording& recording, Sample& sample, const Tensor& sources,
                 const Tensor& targets);

}  // namespace vicinal
