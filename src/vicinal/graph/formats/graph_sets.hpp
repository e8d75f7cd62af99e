// Data sets of many graphs, which are held as one.
#pragma once

#include "vicinal/graph/formats/files.hpp"
#include "vicinal/graph/formats/reading.hpp"
#include "vicinal/graph/read_dataset.hpp"

namespace vicinal {

/// For a data set whose nodes have been read: their column of graphs, and the graphs' own table.
void read_graphs_of_tables(Dataset& data, const DatasetFiles& files, Reading& of_nodes,
                           const DatasetOptions& asked);

/// TUDataset's folder, or OGB's.
Dataset read_graph_set(const DatasetFiles& files, const DatasetOptions& asked);

}  // namespace vicinal
