// METIS's graph files: a line of sizes, and then a line of neighbours for each node, from 1.
#pragma once

#include "vicinal/graph/formats/options.hpp"
#include "vicinal/io/output_file.hpp"

namespace vicinal {

/// The sizes and weights of nodes are passed over. Each holder checks all lines, and keeps a part.
Graph read_metis(const Path& path, const TextOptions& options, const Holders& holders);

/// For a file whose name does not tell: its graph, if it is valid as METIS and not as an edge list.
/// Throws an InputError if it is valid as both.
std::optional<Graph> read_if_metis(const Path& path, const TextOptions& options,
                                   const Holders& holders);

/// The graph must be symmetric, and its weights whole.
void write_metis(OutputFile& file, const Graph& graph);

}  // namespace vicinal
