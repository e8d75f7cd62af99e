// Keeps a row of features with its edge while the graph is built, mirrored and renumbered.
#pragma once

#include "vicinal/graph/dataset.hpp"

namespace vicinal {

/// From a row for each listed edge, one for each entry of the incoming matrix of the graph that was
/// made of them. Repeats that merged get their mean, and a reverse that was added gets the same.
Features place_edge_features(const Graph& graph, const Edges& listed, const Features& rows);

/// The same of a data set's own. What merges with a gap is a gap, so it is of no matter whether
/// those were filled before.
void place_edge_features(Dataset& data, const Graph& graph, const Edges& listed);

/// The new graph has the same edges, perhaps mirrored, and perhaps with each node at another place.
void replace_graph(Dataset& data, Graph graph, std::span<const NodeId> places = {});

/// Orders the repeats of an edge by their features, so that the order of a file's rows is lost.
void sort_repeated_edges(Dataset& data);

}  // namespace vicinal
