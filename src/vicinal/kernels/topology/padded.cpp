#include "vicinal/kernels/topology/padded.hpp"

#include "vicinal/kernels/sample/lists.hpp"

namespace vicinal {

PaddedEdges PaddedEdges::within(Index sources, Index targets, Index edges) const {
  const auto first = [](const Tensor& all, Index count) {
    return all ? all.slice(0, 0, count) : all;
  };
  return {recording,
          {first(list.sources, edges), first(list.targets, edges), sources, targets,
           list.renews_loops, list.is_by_target},
          first(weights, edges),
          first(loop_weights, targets)};
}

PaddedAdjacency::PaddedAdjacency(PaddedEdges edges, End end)
    : Adjacency(edges.recording->context()),
      edges_(std::move(edges)),
      sorted_(sort_padded(*edges_.recording, edges_.list, end)),
      passes_(context(), sorted_.matrix) {}

Tensor PaddedAdjacency::degrees(bool /*is_weighted*/, const Tensor& /*added*/) const {
  const Index rows = sorted_.matrix.rows;
  const Tensor degrees = edges_.recording->vector(DType::float32, rows);
  record(*edges_.recording, rows,
         RowLengths<float>{sorted_.offsets.data<Index>(), degrees.data<float>()});
  return degrees.reshape({rows, 1});
}

/// An edge's id tells it from its repeats too, and takes no search.
Tensor PaddedAdjacency::find_repeats() const {
  return joined_ids(*edges_.recording, {}, 0, edge_ids());
}

Tensor PaddedAdjacency::weights() const {
  if (!edges_.weights) return {};
  Recording& recording = *edges_.recording;
  return take_rows(
      recording,
      edges_.loops() > 0 ? recording.joined({edges_.weights, edges_.loop_weights}) : edges_.weights,
      edge_ids());
}

}  // namespace vicinal
