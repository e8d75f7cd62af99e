// A first row of numbers that is no edge: the counts of nodes and edges, as in the files of
// programming contests, or the numbers of the columns, as pandas writes them.
#pragma once

#include "vicinal/graph/formats/edge_columns.hpp"
#include "vicinal/graph/nodes.hpp"

namespace vicinal {

/// What one pass shows of a table of numbered edges.
struct EdgeExtent {
  Index rows = 0;
  Index highest_source = -1;
  Index highest_target = -1;
};

/// Of the rows from this line on.
EdgeExtent measure_edges(const Path& path, const ReadOptions& options, Index first_line = 0);

/// The number of nodes, if the first row holds counts. Throws an InputError if it may be an edge as
/// well.
std::optional<Index> nodes_in_count_line(const Table& table, const ReadOptions& options);

/// Throws an InputError if a first row of 0, 1 and so on does not fit the edges below it.
void refuse_numbered_header(const Table& table, const Graph& graph, const Nodes& nodes,
                            const ReadOptions& options);

}  // namespace vicinal
