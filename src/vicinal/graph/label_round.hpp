// One round of label propagation, as the CPU and the GPU both run it: each node samples some of
// its neighbours and takes the label that most exceeds what chance would give it. All scores are
// integers, so both devices find the same communities.
#pragma once

#include <cstdint>

#include "vicinal/core/context.hpp"
#include "vicinal/core/random.hpp"
#include "vicinal/graph/csr.hpp"

namespace vicinal {

struct LabelRound {
  /// One to each lane of a warp. A round then costs the same for a hub as for any other node.
  static constexpr int most_voters = 32;

  CsrView graph;
  Index nodes;
  Index edges;
  RandomKey key;
  const NodeId* labels;
  NodeId* next_labels;
  Index* volumes;  ///< for each label, the in-edges of the nodes that hold it

  VICINAL_HOST_DEVICE int voters(Index node) const {
    // If all nodes moved at once, the two sides of a bipartite graph would swap labels for ever.
    if (key[node].word(0) % 8 == 0) return 0;
    return graph.length(node) < most_voters ? static_cast<int>(graph.length(node)) : most_voters;
  }

  /// The voters are evenly spaced along the row from a random start, so none votes twice.
  VICINAL_HOST_DEVICE NodeId vote(Index node, int voter) const {
    const Index degree = graph.length(node);
    Index position = voter;
    if (degree > most_voters) position = (voter * degree + key[node].below(degree)) / most_voters;
    return labels[graph.indices[graph.offsets[node] + position]];
  }

  /// Higher is better, and no two labels tie: the label itself is the low half.
  VICINAL_HOST_DEVICE Index score(Index node, NodeId label, int votes, int voters) const {
    // Taking off a label's fraction of all edges keeps one label from swallowing the graph. Only
    // whole votes count: fractions would settle every early tie for the smallest label.
    const Index expected = voters * volumes[label];
    const Index by_chance = expected < edges ? 0 : expected / edges;
    const Index tie_break = key[-1 - node].word(label) >> 16;
    return ((votes - by_chance) * (1 << 16) + tie_break) * (Index{1} << 32) + label;
  }

  VICINAL_HOST_DEVICE static NodeId label_of(Index score) {
    return static_cast<NodeId>(score & 0x7fffffff);
  }
};

namespace cuda {
/// Adds up the volumes, which start at zero, and then fills `next_labels`.
void run_round(Context& context, const LabelRound& round);
}  // namespace cuda

}  // namespace vicinal
