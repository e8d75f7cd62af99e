#include "vicinal/kernels/topology/loops.hpp"

#include <algorithm>
#include <atomic>
#include <numeric>

#include "vicinal/core/parallel.hpp"

namespace vicinal {
namespace {

Index loops_of(const CsrView& edges, Index row, Index node) {
  return std::ranges::count(std::span(edges.indices + edges.offsets[row], edges.length(row)), node);
}

}  // namespace

Csr with_one_self_loop(const Csr& edges, std::span<const NodeId> nodes) {
  const auto node_of = [&](Index row) { return nodes.empty() ? row : nodes[row]; };
  const CsrView given = view_of(edges);
  std::vector<Index> offsets(edges.rows + 1);
  parallel_for(edges.rows, 1024, [&](Index row) {
    offsets[row + 1] = given.length(row) + 1 - loops_of(given, row, node_of(row));
  });
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());

  Csr looped{edges.rows, edges.columns, Tensor::of(offsets),
             Tensor::host(DType::int32, {offsets.back()}),
             edges.values ? Tensor::host(DType::float32, {offsets.back()}) : Tensor()};
  auto* indices = looped.indices.data<NodeId>();
  auto* values = looped.values.data<float>();
  parallel_for(edges.rows, 1024, [&](Index row) {
    Index to = offsets[row];
    const Index node = node_of(row);
    float loop = 1;
    const auto add = [&](Index column, float value) {
      if (values != nullptr) values[to] = value;
      indices[to++] = static_cast<NodeId>(column);
    };
    for (Index e = given.offsets[row]; e < given.offsets[row + 1]; ++e) {
      if (given.indices[e] < node) add(given.indices[e], given.value(e));
      if (given.indices[e] == node) loop = given.value(e);
    }
    add(node, loop);
    for (Index e = given.offsets[row]; e < given.offsets[row + 1]; ++e) {
      if (given.indices[e] > node) add(given.indices[e], given.value(e));
    }
  });
  return looped;
}

MissingLoops missing_loops(const Csr& edges) {
  const CsrView given = view_of(edges);
  const Tensor weights = Tensor::host(DType::float32, {edges.rows});
  std::atomic<Index> count = edges.rows;
  std::atomic<bool> has_repeats = false;
  parallel_for(edges.rows, 1024, [&, all = weights.data<float>()](Index row) {
    const Index loops = loops_of(given, row, row);
    all[row] = static_cast<float>(1 - loops);
    if (loops > 0) count -= loops;
    if (loops > 1) has_repeats = true;
  });
  return {count, has_repeats ? Tensor() : weights};
}

}  // namespace vicinal
