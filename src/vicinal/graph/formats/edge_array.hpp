#pragma once

#include "vicinal/graph/formats/reading.hpp"
#include "vicinal/io/npy.hpp"

namespace vicinal {

struct EdgeArrays {
  NpyFile ends;                         ///< 2 by E, or E by 2; or the sources
  std::optional<NpyFile> targets = {};  ///< if they lie apart
  std::optional<NpyFile> weights = {};
  std::optional<EdgeArray> shape = {};  ///< where the file settles it
};

Graph read_edge_arrays(const EdgeArrays& arrays, Reading& reading);

/// As int32, 2 by E, with ids from `first`, and without any weights.
void write_edge_array(OutputFile& file, const Graph& graph, Index first = 0);

}  // namespace vicinal
