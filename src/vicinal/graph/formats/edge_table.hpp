#pragma once

#include "vicinal/graph/formats/reading.hpp"

namespace vicinal {

/// An edge list as delimited text: CSV, TSV, and the files of SNAP, KONECT, NetworkX, Gephi, Neo4j
/// and DGL.
Graph read_edge_table(const Path& path, Reading& reading);

/// The ids in its first rows, by which another table's column of ids is known.
StringList first_ids_in_edge_table(const Path& path, ReadOptions options);

}  // namespace vicinal
