// Data sets in the files that people have: see docs/data.md.
#pragma once

#include "vicinal/graph/dataset.hpp"
#include "vicinal/graph/formats/options.hpp"

namespace vicinal {

/// What a command cannot do without. With labels and no features, the nodes get embeddings.
enum class Needs : std::uint8_t { graph, features, labels };

/// What becomes of the labels and the split.
enum class LabelUse : std::uint8_t {
  read,
  optional,  ///< if they cannot be read, `why_no_labels` says why
  unread,    ///< but for what they show of the nodes
};

struct DatasetOptions {
  ReadOptions files = {};
  Needs needs = Needs::graph;
  bool reads_features = true;        ///< or only what they show of the nodes
  bool reads_edge_features = false;  ///< if it has any
  /// Types of edge, times, and labels on edges or graphs. Without, all edges are one graph.
  bool reads_structure = false;
  std::optional<Level> level = {};  ///< by default as the files have it
  LabelUse labels = LabelUse::read;
  std::optional<Task> task = {};    ///< by default as it was stored, or as the labels look
  bool has_class_names = false;     ///< even if they look like numbers
  std::optional<Index> nodes = {};  ///< their count, where the caller has a row for each
  /// With `sizes`, what is mapped into memory is left unread, for `GraphShard` and `shard_of`.
  Checks checks = Checks::entries;
  /// They all read the data set, and each keeps a part of its graph and of its features. Edges
  /// that are listed are listed on all.
  Holders holders = {};
};

/// `path` is as for `find_files`.
Dataset read_dataset(const Path& path, const DatasetOptions& options = {});

}  // namespace vicinal
