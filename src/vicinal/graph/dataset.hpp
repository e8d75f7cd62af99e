// A data set is a folder of edges.*, features.*, labels.* and split.*: see docs/data.md.
#pragma once

#include <optional>

#include "vicinal/graph/features.hpp"
#include "vicinal/graph/graph.hpp"
#include "vicinal/graph/labels.hpp"

namespace vicinal {

/// Only the graph is always there.
struct Dataset {
  Graph graph;
  std::optional<Features> features = {};
  Tensor labels = {};  ///< int32 for each node: a class, or `unlabelled`
  Tensor split = {};   ///< a Part for each node
  Index classes = 0;
};

/// Throws an InputError if it has none.
const Features& features_of(const Dataset& dataset);

/// Whether a data set's folder would take a file of this name for one of its own.
bool is_dataset_file(const Path& path);

/// What a command cannot do without.
enum class Needs : std::uint8_t { graph, features, labels };

struct DatasetOptions {
  Direction direction = Direction::as_given;
  Needs needs = Needs::graph;
};

/// Reads a data set's folder, or a graph's file.
Dataset read_dataset(const Path& path, const DatasetOptions& options = {});

/// Reads only the graph of a folder or file, for features of `nodes` rows that lie elsewhere.
Graph read_dataset_graph(const Path& path, Index nodes, Direction direction);

/// Throws unless `write_dataset` may write there: the folder must be new or empty.
void require_empty_folder(const Path& folder);

/// Stores a data set with an unweighted graph as .npy arrays, with a format version.
void write_dataset(const Path& folder, const Dataset& dataset);

}  // namespace vicinal
