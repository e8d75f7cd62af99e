#pragma once

#include "vicinal/graph/formats/options.hpp"
#include "vicinal/graph/nodes.hpp"

namespace vicinal {

/// An edge list as delimited text: CSV, TSV, and the files of SNAP, KONECT and NetworkX.
Graph read_edge_table(const Path& path, Nodes& nodes, const ReadOptions& options);

}  // namespace vicinal
