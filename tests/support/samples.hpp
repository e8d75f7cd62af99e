// Seeded inputs, in host memory.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "vicinal/graph/graph.hpp"
#include "vicinal/ir/attributes.hpp"

namespace vicinal::test {

Tensor matrix_of(const std::vector<std::vector<float>>& rows);
Tensor blank(Index rows, Index columns);
Tensor random_matrix(Index rows, Index columns, std::uint64_t seed);

inline constexpr std::array float_types{DType::float32, DType::bfloat16, DType::float16};
inline constexpr std::array reductions{Reduce::sum, Reduce::mean, Reduce::max, Reduce::min,
                                       Reduce::gcn};

/// Float32 values that the type holds exactly.
Tensor rounded(const Tensor& matrix, DType dtype);

Graph graph_of(Index nodes, const std::vector<NodeId>& sources, const std::vector<NodeId>& targets,
               const std::vector<float>& weights = {}, Direction direction = Direction::as_given);

struct RandomGraph {
  Index nodes;
  Index edges;
  bool weighted = false;
  Direction direction = Direction::as_given;
};

/// Hubs at both ends of edges, repeats, self loops, and nodes without edges.
Graph random_graph(const RandomGraph& wanted, std::uint64_t seed);

}  // namespace vicinal::test
