// Data sets in the files that people have: see docs/data.md.
#pragma once

#include "vicinal/graph/dataset.hpp"
#include "vicinal/graph/formats/options.hpp"

namespace vicinal {

/// What a command cannot do without.
enum class Needs : std::uint8_t { graph, features, labels };

struct DatasetOptions {
  ReadOptions files = {};
  Needs needs = Needs::graph;
  bool reads_labels = true;       ///< and the split
  std::optional<Task> task = {};  ///< by default as it was stored, or as the labels look
  /// With `sizes`, what is mapped into memory is left unread, for `GraphShare` and `share_of`.
  Checks checks = Checks::entries;
};

/// `path` is as for `find_files`.
Dataset read_dataset(const Path& path, const DatasetOptions& options = {});

/// Adds the labels and the split, where there are any, to what was read without them.
void read_labels_into(Dataset& dataset, const Path& path, const DatasetOptions& options);

}  // namespace vicinal
