// A data set is a folder of edges.*, features.*, labels.* and split.*: see docs/data.md.
#pragma once

#include <optional>

#include "vicinal/graph/features.hpp"
#include "vicinal/graph/graph.hpp"
#include "vicinal/graph/labels.hpp"
#include "vicinal/graph/split.hpp"

namespace vicinal {

/// Only the graph is always there.
struct Dataset {
  Graph graph;
  std::optional<Features> features = {};
  Tensor labels = {};  ///< as the task says
  Tensor split = {};   ///< a Part for each node
  Index classes = 0;   ///< or labels, or targets
  Task task = Task::classes;
  Tensor line = {};                           ///< `community_line`, if it was stored
  Direction direction = Direction::as_given;  ///< in which the edges were read, now or for storing
  /// For errors that are found after reading.
  Path graph_source = {};
  Path features_source = {};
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
  bool mgg_weights = false;
  bool reads_labels = true;       ///< and the split
  std::optional<Task> task = {};  ///< by default as it was stored, or as the labels look
  /// With `sizes`, what is mapped into memory is left unread, for `GraphShare` and `share_of`.
  Checks checks = Checks::entries;
};

/// Reads a data set's folder, or a graph's file.
Dataset read_dataset(const Path& path, const DatasetOptions& options = {});

/// Adds the folder's labels and split, where it has them.
void read_labels_into(Dataset& dataset, const Path& folder, std::optional<Task> task);

/// Reads the graph of a folder or file, with features that lie elsewhere.
Dataset read_graph_with(const Path& path, const Path& features, const DatasetOptions& options = {});

}  // namespace vicinal
