#pragma once

#include "vicinal/graph/formats/reading.hpp"

namespace vicinal {

/// Reads a graph's file in any format. What is known of the nodes must fit, and the file adds the
/// rest.
Graph read_graph(const Path& path, Reading& reading);

bool is_edge_table(const Path& path, const ReadOptions& options);

/// Some of the ids that it has, if it is a list of edges.
StringList first_ids_in_graph(const Path& path, const ReadOptions& options);

}  // namespace vicinal
