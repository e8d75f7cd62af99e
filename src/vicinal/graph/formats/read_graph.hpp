#pragma once

#include "vicinal/graph/formats/options.hpp"
#include "vicinal/graph/nodes.hpp"

namespace vicinal {

/// Reads a graph's file in any format. What is known of the `nodes` must fit, and the file adds the
/// rest.
Graph read_graph(const Path& path, Nodes& nodes, const ReadOptions& options = {});

}  // namespace vicinal
