#include "vicinal/graph/generate.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "vicinal/core/error.hpp"
#include "vicinal/core/host_memory.hpp"
#include "vicinal/core/parallel.hpp"
#include "vicinal/core/random.hpp"
#include "vicinal/graph/wirings.hpp"

namespace vicinal {
namespace {

enum class Draw : std::uint8_t { degrees, pairs, ids, features, centres, labelled };

RandomKey key_for(std::uint64_t seed, Draw draw) {
  return random_key(seed, RandomUse::generator)[static_cast<Index>(draw)];
}

std::vector<NodeId> shuffled_ids(Index nodes, std::uint64_t seed) {
  const RandomKey key = key_for(seed, Draw::ids);
  std::vector<NodeId> ids(nodes);
  std::iota(ids.begin(), ids.end(), 0);
  for (Index i = nodes - 1; i > 0; --i) std::swap(ids[i], ids[key[i].below(i + 1)]);
  return ids;
}

/// The pairs drawn, the graph with its repeats, and the graph without; then what nodes need.
Index bytes_to_draw(const GraphShape& shape) {
  return 12 * shape.edges_drawn + 32 * shape.nodes;
}

Tensor bell_matrix(Index rows, Index columns, RandomKey key) {
  Tensor tensor = Tensor::host(DType::float32, {rows, columns});
  const Matrix matrix = tensor.matrix();
  parallel_for(rows, rows_per_block(columns), [&](Index row) {
    const RandomKey row_key = key[row];
    for (Index c = 0; c < columns; ++c) matrix.row(row)[c] = row_key[c].bell();
  });
  return tensor;
}

/// A class for each community. Its centre moves a node's features too little to tell the class
/// from them alone, so a model has to use the neighbours.
void plant_classes(const GraphShape& shape, std::uint64_t seed, ConstMatrix centres,
                   Matrix features, std::span<std::int32_t> labels) {
  const std::vector<NodeId> ids = shuffled_ids(shape.nodes, seed);
  const float signal = 2 / std::sqrt(static_cast<float>(shape.features));
  parallel_for(shape.nodes, rows_per_block(shape.features), [&](Index position) {
    const Index label = position / shape.community_size % shape.classes;
    labels[ids[position]] = static_cast<std::int32_t>(label);
    float* row = features.row(ids[position]);
    for (Index c = 0; c < shape.features; ++c) row[c] += signal * centres.row(label)[c];
  });
}

/// Without communities, the class is what a linear two-layer GCN makes of the first few features.
void teach_classes(const Graph& graph, ConstMatrix centres, ConstMatrix features,
                   std::span<std::int32_t> labels) {
  const Index width = std::min<Index>(8, features.columns);
  const CsrView in = view_of(graph.incoming());
  const auto scale = [&](Index node) {
    return 1 / std::sqrt(static_cast<float>(in.length(node) + 1));
  };
  const auto smooth = [&](ConstMatrix from) {
    Tensor smoothed = Tensor::host(DType::float32, {graph.nodes(), width});
    const Matrix to = smoothed.matrix();
    parallel_for(graph.nodes(), 256, [&](Index node) {
      std::fill_n(to.row(node), width, 0.0F);
      const auto add = [&](Index source) {
        const float weight = scale(node) * scale(source);
        for (Index c = 0; c < width; ++c) to.row(node)[c] += weight * from.row(source)[c];
      };
      add(node);
      std::for_each(in.indices + in.offsets[node], in.indices + in.offsets[node + 1], add);
    });
    return smoothed;
  };
  const Tensor smoothed = smooth(smooth(features).matrix());
  const ConstMatrix seen = smoothed.matrix();
  parallel_for(graph.nodes(), 256, [&](Index node) {
    float best = -std::numeric_limits<float>::infinity();
    for (std::int32_t label = 0; label < centres.rows; ++label) {
      const float score =
          std::inner_product(seen.row(node), seen.row(node) + width, centres.row(label), 0.0F);
      if (score > best) labels[node] = label;
      best = std::max(best, score);
    }
  });
}

/// A small graph keeps enough of them to learn each class from.
void drop_labels(const GraphShape& shape, RandomKey key, std::span<std::int32_t> labels) {
  const double fraction =
      std::max(shape.fraction_labelled,
               100 * static_cast<double>(shape.classes) / static_cast<double>(shape.nodes));
  parallel_for(shape.nodes, rows_per_block(1), [&](Index node) {
    if (key[node].uniform() >= fraction) labels[node] = unlabelled;
  });
}

}  // namespace

const GraphShape* find_shape(std::string_view name) {
  const auto* found = std::ranges::find(graph_shapes, name, &GraphShape::name);
  return found == graph_shapes.end() ? nullptr : found;
}

GraphShape scaled(const GraphShape& shape, double scale) {
  const double nodes = static_cast<double>(shape.nodes) * scale;
  constexpr NodeId largest = std::numeric_limits<NodeId>::max();
  if (std::isnan(scale) || scale <= 0 || nodes > largest) {
    throw InputError(fmt::format("--scale {} gives {:.0f} nodes; choose one that gives 1 to {}",
                                 scale, nodes, largest));
  }
  GraphShape result = shape;
  result.nodes = std::max<Index>(1, std::llround(nodes));
  result.edges_drawn = std::llround(static_cast<double>(shape.edges_drawn) * scale);
  if (shape.community_size > 0) {
    const Index wanted = std::min(shape.classes, shape.nodes / shape.community_size);
    // In a community much smaller than this, most edges drawn would be repeats.
    const Index roomy = 4 * shape.edges_drawn / shape.nodes;
    result.community_size = std::min({shape.community_size, ceil_div(result.nodes, 2),
                                      std::max(ceil_div(result.nodes, wanted), roomy)});
  }
  return result;
}

Graph generate_graph(const GraphShape& shape, std::uint64_t seed) {
  require_host_bytes(bytes_to_draw(shape));
  const DrawPair draw_pair = wiring_of(shape, key_for(seed, Draw::degrees));
  const std::vector<NodeId> ids = shuffled_ids(shape.nodes, seed);
  const RandomKey key = key_for(seed, Draw::pairs);
  const Index pairs = shape.edges_drawn / 2;
  const Tensor array = Tensor::host(DType::int32, {2, pairs});
  const auto ends = array.span<NodeId>();
  parallel_for(pairs, 1 << 14, [&](Index e) {
    const auto [u, v] = draw_pair(e, key[e]);
    ends[e] = ids[u];
    ends[pairs + e] = ids[v];
  });
  return {shape.nodes, {ends.first(pairs), ends.last(pairs)}, Direction::undirected};
}

Dataset generate_dataset(const GraphShape& shape, std::uint64_t seed) {
  // Before the minutes that drawing a huge graph takes.
  require_host_bytes(std::max(bytes_to_draw(shape),
                              8 * shape.edges_drawn + shape.nodes * (4 * shape.features + 96)));
  Dataset dataset{.graph = generate_graph(shape, seed),
                  .labels = Tensor::host(DType::int32, {shape.nodes}),
                  .classes = shape.classes};
  const Tensor features = bell_matrix(shape.nodes, shape.features, key_for(seed, Draw::features));
  const Tensor centres = bell_matrix(shape.classes, shape.features, key_for(seed, Draw::centres));
  const auto labels = dataset.labels.span<std::int32_t>();
  if (shape.community_size > 0) {
    plant_classes(shape, seed, centres.matrix(), features.matrix(), labels);
  } else {
    teach_classes(dataset.graph, centres.matrix(), features.matrix(), labels);
  }
  drop_labels(shape, key_for(seed, Draw::labelled), labels);
  dataset.features = Features(features);
  dataset.split = stratified_split({dataset.labels, dataset.task}, seed);
  return dataset;
}

}  // namespace vicinal
