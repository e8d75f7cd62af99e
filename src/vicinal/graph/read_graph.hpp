#pragma once

#include <optional>

#include "vicinal/graph/graph.hpp"
#include "vicinal/io/mapped_file.hpp"

namespace vicinal {

struct GraphFileOptions {
  Direction direction = Direction::as_given;
  /// The number of feature rows, where there are features. Otherwise the file decides.
  std::optional<Index> nodes = {};
  /// A 2 by 2 array holds sources in its first row. Otherwise it is refused as ambiguous.
  bool sources_first = false;
  bool mgg_weights = false;  ///< MGG's own programs ignore them
};

/// Reads an edge list as delimited text, a .npy array of 2 by E or E by 2, a .mtx matrix, or
/// MGG's binaries.
Graph read_graph(const Path& path, const GraphFileOptions& options = {});

/// For formats that say how many nodes they have: it must be as many as there are feature rows.
void require_nodes(const Path& path, Index nodes, std::optional<Index> feature_rows);

}  // namespace vicinal
