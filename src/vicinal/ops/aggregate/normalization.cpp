#include "vicinal/ops/aggregate/normalization.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include <fmt/format.h>

#include "vicinal/core/error.hpp"
#include "vicinal/core/parallel.hpp"

namespace vicinal {
namespace {

constexpr Index row_block = 1024;

/// Each entry's weight times `factor(row, column)`.
template <class Factor>
Tensor scale_entries(const Csr& edges, const Factor& factor) {
  Tensor scaled = Tensor::host(DType::float32, {edges.entries()});
  auto* values = scaled.data<float>();
  const CsrView view = view_of(edges);
  parallel_for(edges.rows, row_block, [&](Index row) {
    for (Index e = view.offsets[row]; e < view.offsets[row + 1]; ++e) {
      values[e] = view.value(e) * factor(row, view.indices[e]);
    }
  });
  return scaled;
}

Tensor with_halo(const ShareEdges& edges, const Tensor& own) {
  return edges.halo ? edges.halo->extend(own) : own;
}

}  // namespace

Tensor inverse_degrees(const GraphShare& graph) {
  Tensor inverses = Tensor::host(DType::float32, {graph.nodes()});
  const CsrView in = view_of(graph.incoming().matrix);
  for (Index node = 0; float& inverse : inverses.span<float>()) {
    const Index degree = in.length(node++);
    inverse = degree == 0 ? 0 : 1 / static_cast<float>(degree);
  }
  return inverses;
}

Tensor scale_columns(const ShareEdges& edges, const Tensor& scale) {
  const Tensor all = with_halo(edges, scale);
  const auto of_column = all.span<const float>();
  return scale_entries(edges.matrix, [&](Index, Index column) { return of_column[column]; });
}

Csr with_one_self_loop(const Csr& edges) {
  const CsrView given = view_of(edges);
  const auto row_of = [&](Index row) {
    return std::span(given.indices + given.offsets[row], given.length(row));
  };
  std::vector<Index> offsets(edges.rows + 1);
  parallel_for(edges.rows, row_block, [&](Index row) {
    offsets[row + 1] = given.length(row) + 1 - std::ranges::count(row_of(row), row);
  });
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());

  Tensor indices = Tensor::host(DType::int32, {offsets.back()});
  parallel_for(edges.rows, row_block, [&, all = indices.data<NodeId>()](Index row) {
    NodeId* to = std::ranges::copy_if(row_of(row), all + offsets[row], [&](NodeId column) {
                   return column < row;
                 }).out;
    *to++ = static_cast<NodeId>(row);
    std::ranges::copy_if(row_of(row), to, [&](NodeId column) { return column > row; });
  });
  return {edges.rows, edges.columns, Tensor::of(offsets), indices};
}

GcnNorm::GcnNorm(const GraphShare& graph, bool adds_self_loops)
    : inverse_roots_(Tensor::host(DType::float32, {graph.nodes()})),
      self_factors_(Tensor::host(DType::float32, {graph.nodes()})) {
  const CsrView in = view_of(graph.incoming().matrix);
  const auto roots = inverse_roots_.span<float>();
  const auto selves = self_factors_.span<float>();
  std::vector<double> degrees(graph.nodes());
  parallel_for(graph.nodes(), row_block, [&](Index node) {
    double loop = adds_self_loops ? 1 : 0;
    double others = 0;
    for (Index e = in.offsets[node]; e < in.offsets[node + 1]; ++e) {
      if (in.indices[e] == node) {
        loop = in.value(e) + (adds_self_loops ? 0 : loop);
      } else {
        others += in.value(e);
      }
    }
    const double degree = degrees[node] = loop + others;
    roots[node] = degree > 0 ? static_cast<float>(1 / std::sqrt(degree)) : 0;
    selves[node] = degree > 0 ? static_cast<float>(loop / degree) : 0;
  });
  const auto negative = std::ranges::find_if(degrees, [](double degree) { return degree < 0; });
  if (negative != degrees.end()) {
    throw InputError(
        fmt::format("the edge weights give node {} a negative degree, {:g}, and GCN divides by its "
                    "square root; use weights that are not negative",
                    graph.id_of(negative - degrees.begin()), *negative));
  }
}

Tensor GcnNorm::edge_factors(const ShareEdges& edges) const {
  const Tensor all = with_halo(edges, inverse_roots_);
  const auto roots = all.span<const float>();
  return scale_entries(edges.matrix, [&](Index row, Index column) {
    return row == column ? 0 : roots[row] * roots[column];
  });
}

}  // namespace vicinal
