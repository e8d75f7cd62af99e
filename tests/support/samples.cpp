#include "tests/support/samples.hpp"

#include <algorithm>
#include <cmath>

#include "vicinal/core/random.hpp"
#include "vicinal/kernels/precision.hpp"

namespace vicinal::test {

Tensor matrix_of(const std::vector<std::vector<float>>& rows) {
  Tensor tensor = blank(std::ssize(rows), std::ssize(rows.front()));
  for (Index i = 0; const auto& row : rows) std::ranges::copy(row, tensor.matrix().row(i++));
  return tensor;
}

Tensor blank(Index rows, Index columns) {
  Tensor tensor = Tensor::host(DType::float32, {rows, columns});
  std::ranges::fill(tensor.span<float>(), 0.0F);
  return tensor;
}

Tensor random_matrix(Index rows, Index columns, std::uint64_t seed) {
  Tensor tensor = blank(rows, columns);
  for (Index i = 0; float& value : tensor.span<float>()) value = RandomKey(seed)[i++].bell();
  return tensor;
}

Tensor rounded(const Tensor& matrix, DType dtype) {
  return convert(convert(matrix, dtype), DType::float32);
}

Graph graph_of(Index nodes, const std::vector<NodeId>& sources, const std::vector<NodeId>& targets,
               const std::vector<float>& weights, Direction direction) {
  return {nodes, {sources, targets, weights}, direction};
}

Graph random_graph(const RandomGraph& wanted, std::uint64_t seed) {
  const auto skewed = [&](RandomKey key) {
    return static_cast<NodeId>(std::pow(key.uniform(), 4) * static_cast<double>(wanted.nodes));
  };
  std::vector<NodeId> sources;
  std::vector<NodeId> targets;
  std::vector<float> weights;
  for (Index e = 0; e < wanted.edges; ++e) {
    const RandomKey key = RandomKey(seed)[e];
    sources.push_back(static_cast<NodeId>((skewed(key[0]) + 1) % wanted.nodes));
    targets.push_back(skewed(key[1]));
    if (wanted.weighted) weights.push_back(static_cast<float>(0.25 + key[2].uniform()));
  }
  return graph_of(wanted.nodes, sources, targets, weights, wanted.direction);
}

}  // namespace vicinal::test
