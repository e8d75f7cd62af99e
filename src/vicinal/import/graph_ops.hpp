// Aggregation in the IR's own primitives, on edges that a plan keeps.
#pragma once

#include <optional>

#include "vicinal/import/array.hpp"

namespace vicinal::imported {

struct KeptGraph {
  Stage* stage;
  ir::GraphRef edges;

  const Topology& topology() const { return stage->topology(edges); }
};

/// Plans the edges now, and ties the stage to the inputs that they follow from. Absent if it cannot
/// be tied to those.
std::optional<KeptGraph> keep_graph(Stage& stage, const Array& sources, const Array& targets,
                                    Index source_count, Index target_count);

/// The same elements, for the IR's ops; and back, from those with a row for each target.
Value viewed_as(const KeptGraph& graph, const Buffer& buffer, const ir::Type& type);
Buffer as_buffer(const KeptGraph& graph, Value rows);

/// As a column.
Array in_degrees(const KeptGraph& graph);

/// `weights` has one for each edge, or is empty. A node without in-edges gets 0.
Array aggregate(const KeptGraph& graph, const Array& rows, const Array& weights, Join join);

}  // namespace vicinal::imported
