// Synthetic stand-ins for well-known graphs: their sizes and rough structure, not their data.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "vicinal/graph/dataset.hpp"

namespace vicinal {

/// How a graph that is no block model is joined.
enum class Wiring : std::uint8_t { rmat, uniform, mesh, lfr, knn, preferential, bipartite };

/// A block model with power-law degrees, unless there are no communities.
struct GraphShape {
  std::string_view name;
  Index nodes;
  Index edges_drawn;  ///< directed; fewer remain once repeats are merged
  Index community_size;
  double fraction_inside;  ///< of the edges, inside a community
  Index features;
  Index classes;
  Wiring wiring = Wiring::rmat;
  double fraction_labelled = 1;  ///< of the nodes
};

inline constexpr std::array<GraphShape, 13> graph_shapes{{
    {"reddit", 232'965, 114'615'892, 5'700, 0.76, 602, 41},
    {"proteins", 132'534, 79'122'504, 16'500, 0.65, 8, 112},
    {"products", 2'449'029, 123'718'280, 4'000, 0.80, 100, 47},
    {"orkut", 3'072'441, 234'370'166, 2'000, 0.50, 128, 32},
    {"arxiv", 169'343, 2'315'598, 1'000, 0.65, 128, 40},
    {"rmat", 2'097'152, 67'108'864, 0, 0.0, 128, 32},
    {"uniform", 2'097'152, 67'108'864, 0, 0.0, 128, 32, Wiring::uniform},
    {"mesh", 2'097'152, 54'525'952, 0, 0.0, 128, 32, Wiring::mesh},
    {"lfr", 2'097'152, 67'108'864, 0, 0.7, 128, 32, Wiring::lfr},
    {"knn", 2'097'152, 67'108'864, 0, 0.0, 128, 32, Wiring::knn},
    {"preferential", 2'097'152, 67'108'864, 0, 0.0, 128, 32, Wiring::preferential},
    {"bipartite", 2'097'152, 67'108'864, 0, 0.0, 128, 32, Wiring::bipartite},
    {"papers", 111'059'956, 1'615'685'872, 4'000, 0.80, 128, 172, {}, 0.014},
}};

/// Null if no shape has that name.
const GraphShape* find_shape(std::string_view name);

/// The shape with `scale` times its nodes and edges. Communities keep their size, unless that
/// would leave fewer of them than classes.
GraphShape scaled(const GraphShape& shape, double scale);

/// A symmetric graph with shuffled ids and no repeated edges.
Graph generate_graph(const GraphShape& shape, std::uint64_t seed);

/// The same graph, with features, labels that a GCN can learn, and a split.
Dataset generate_dataset(const GraphShape& shape, std::uint64_t seed);

}  // namespace vicinal
