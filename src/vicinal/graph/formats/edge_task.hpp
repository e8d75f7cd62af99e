// Whether a data set's task is on its edges, and what such a task reads.
#pragma once

#include "vicinal/graph/formats/edge_values.hpp"
#include "vicinal/graph/read_dataset.hpp"

namespace vicinal {

/// Sets the level, and the task if it is links. Labels on nodes come before labels on edges, and
/// those before a split of the edges alone.
void choose_task(Dataset& data, const DatasetOptions& asked, bool nodes_have_labels,
                 const EdgeExtras& extras);

ExpectedLabels expected_labels(const DatasetOptions& asked);

/// The labels, the split and the features in the edges' own table, as far as they are wanted.
void read_edge_task(Dataset& data, const EdgeFile& file, const EdgeExtras& extras,
                    const DatasetOptions& asked);

/// Of links: those of --link-relations, or else those that the split has.
void choose_predicted_relations(Dataset& data, const ReadOptions& options);

void require_edges(const ListedEdges& edges, const Path& path);

/// Throws an InputError if the listed edges may join two types, as users and items do.
void require_one_type_of_node(const Dataset& data);

void note_dropped_edges(const Dataset& data, const ReadOptions& options);

}  // namespace vicinal
