#include "vicinal/import/edge_tiles.hpp"

#include <algorithm>

#include "vicinal/import/edge_network.hpp"
#include "vicinal/import/repeat.hpp"

namespace vicinal::imported {
namespace {

/// A tile's widest value stays in a CPU's cache. A GPU's tiles only bound its memory.
Index tile_bytes(const Context& context) {
  return context.on_gpu() ? Index{512} << 20 : Index{2} << 20;
}

/// The sorted edges are cut at each new target, and at each multiple of this. A tile is a multiple
/// too, so the order of a sum does not depend on it.
constexpr Index longest_chunk = 64;

struct Chunks {
  std::vector<Index> starts;  ///< among the sorted edges, and then the end
  std::vector<Index> targets;

  explicit Chunks(std::span<const Index> sorted) {
    for (Index e = 0; e < std::ssize(sorted); ++e) {
      if (e % longest_chunk != 0 && sorted[e] == sorted[e - 1]) continue;
      starts.push_back(e);
      targets.push_back(sorted[e]);
    }
    starts.push_back(std::ssize(sorted));
  }

  Index size() const { return std::ssize(targets); }
  Index first_from(Index edge) const {
    return std::min(std::ranges::lower_bound(starts, edge) - starts.begin(), size());
  }
};

Array on_device(Stage& stage, const std::vector<Index>& values) {
  const Value held = stage.held(stage.context().to_device(Tensor::of(values)));
  return {Buffer{{}, &stage, held}, {std::ssize(values)}};
}

/// A row for each chunk, of its messages joined.
Array joined_chunks(Stage& stage, EdgeNetwork& network, const Array& order, const Chunks& chunks,
                    const Scatter& scatter, Index tile) {
  const Index edges = order.size();
  const Index width = scatter.updates.shape()[1];
  // Each tile's first edge and first chunk.
  std::vector<Index> cursors;
  std::vector<Index> starts{0};
  Index most_chunks = 0;
  for (Index first = 0; first < edges; first += tile) {
    const Index end = chunks.first_from(first + tile);
    cursors.insert(cursors.end(), {first, chunks.first_from(first)});
    most_chunks = std::max(most_chunks, end - cursors.back());
    starts.push_back(end * width);
  }
  const Value cursor = stage.changing(stage.context().zeros(DType::int64, {2}));
  const auto at = [both = Array(Buffer{{}, &stage, cursor}, {2})](const Place& place, Index which) {
    return both.at(place.of({place.whole(which)}));
  };
  const Array messages = network.on(order, {DType::int64, {tile}, [=](const Place& place) {
                                              return clamped(at(place, 0) + place[0], edges);
                                            }});
  // Within the tile, past whose end chunks are empty.
  const auto start = [&, all = on_device(stage, chunks.starts)](const Place& place, Index later) {
    const Expr chunk = clamped(at(place, 1) + place[0] + later, all.size());
    return clamped(all.at(place.of({chunk})) - at(place, 0), tile + 1);
  };
  const Array rows =
      fold("scatter", DType::float32, {most_chunks, width},
           {.join = scatter.join,
            .count = ceil_div(tile, most_chunks),
            .own = [&](const Place& place) { return start(place, 1) - start(place, 0); }},
           [&](const Place& place, Expr step) {
             return messages.at(place.with(0, start(place, 0) + step));
           });
  const Value all =
      repeat(stage, "messages in tiles", rows.buffer().value,
             {cursor, Tensor::of(cursors).reshape({std::ssize(starts) - 1, 2}), starts});
  return {Buffer{{}, &stage, all}, {chunks.size(), width}};
}

}  // namespace

Array scatter_in_tiles(const Scatter& scatter) {
  const Index edges = scatter.targets.size();
  Stage* const stage = Sketch(scatter.updates).stage();
  if (stage == nullptr || !is_float(scatter.data.dtype()) || scatter.join == Join::none ||
      scatter.updates.size() == 0 || edges <= 2 * longest_chunk) {
    return {};
  }
  EdgeNetwork network(scatter.updates);
  if (network.suits_a_region()) return {};
  const Index tile =
      round_up(ceil_div(tile_bytes(stage->context()), network.edge_bytes()), longest_chunk);
  if (edges <= 2 * tile) return {};
  const Array order = sorted_order(scatter.targets);
  const Buffer& sorted = order.buffer();
  if (sorted.stage != nullptr && !stage->settle({sorted.value})) return {};
  const Chunks chunks(integers_of(pick(scatter.targets, order)));
  const Array targets =
      map(on_device(*stage, chunks.targets),
          [rows = scatter.data.shape()[0]](Expr target) { return clamped(target, rows); });
  const Array all =
      scatter_rows({widened(scatter.data), targets,
                    joined_chunks(*stage, network, order, chunks, scatter, tile), scatter.join});
  return with_origin(cast(all, scatter.data.dtype()), scatter);
}

}  // namespace vicinal::imported
