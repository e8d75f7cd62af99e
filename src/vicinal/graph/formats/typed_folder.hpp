// Data sets with several files of edges: a file for each relation, or for each part of the split.
#pragma once

#include "vicinal/graph/formats/files.hpp"
#include "vicinal/graph/read_dataset.hpp"

namespace vicinal {

/// nodes/TYPE.* and edges/SOURCE__RELATION__TARGET.*; or train.*, valid.* and test.* of triples.
Dataset read_typed_folder(const DatasetFiles& files, const DatasetOptions& options);

/// One table of nodes, as a data set without edges.
Dataset read_nodes_alone(const Path& path, const DatasetOptions& options);

}  // namespace vicinal
