// Where the parts of a data set lie in a .npz, under the keys that its authors use.
#pragma once

#include <variant>

#include "vicinal/graph/formats/reading.hpp"
#include "vicinal/io/npz.hpp"

namespace vicinal {

/// Rows for the nodes, dense or sparse.
using NodeArray = std::variant<NpyFile, Entries>;

/// Whether an archive has them beside its graph.
bool has_features(const NpzFile& file);
bool has_labels(const NpzFile& file);
bool has_split(const NpzFile& file);
/// Whether it has the keys of the heterophilous benchmarks, which list each pair of nodes once.
bool lists_pairs_once(const NpzFile& file);

// These also take an archive of one array or one matrix, whatever its key.

Graph graph_in(const NpzFile& file, Reading& reading);
std::optional<NpyFile> edge_features_in(const NpzFile& file);
NodeArray features_in(const NpzFile& file, FilePart part);
NodeArray labels_in(const NpzFile& file, FilePart part);
/// A part for each node, if it has the split in that form.
std::optional<NpyFile> parts_in(const NpzFile& file);

/// Masks or lists of nodes, for train, valid and test.
std::array<std::optional<NpyFile>, 3> members_in(const NpzFile& file);

/// Entry (i, j) is the edge from i to j.
Graph graph_of_matrix(const Path& path, Entries matrix, Reading& reading);

}  // namespace vicinal
