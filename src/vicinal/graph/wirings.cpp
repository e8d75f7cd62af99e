#include "vicinal/graph/wirings.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <vector>

#include "vicinal/core/parallel.hpp"

namespace vicinal {
namespace {

using Pair = std::pair<Index, Index>;

/// Nodes have Pareto weights, communities are runs of consecutive nodes, and both ends of an edge
/// are drawn in proportion to weight.
class BlockModel {
 public:
  BlockModel(const GraphShape& shape, RandomKey key)
      : shape_(shape), below_(shape.nodes + 1), guide_(shape.nodes + 1) {
    for (Index node = 0; node < shape.nodes; ++node) {
      const double weight = std::min(std::pow(1 - key[node].uniform(), -1 / 1.5), 150.0);
      below_[node + 1] = below_[node] + weight;
    }
    step_ = below_.back() / static_cast<double>(shape.nodes);
    for (Index i = 1; i <= shape.nodes; ++i) {
      guide_[i] = static_cast<NodeId>(advance(guide_[i - 1], step_ * static_cast<double>(i)));
    }
  }

  Pair operator()(Index /*number*/, RandomKey key) const {
    const Index u = draw(0, shape_.nodes, key[0]);
    if (key[1].uniform() >= shape_.fraction_inside) return {u, draw(0, shape_.nodes, key[2])};
    const Index first = u / shape_.community_size * shape_.community_size;
    return {u, draw(first, std::min(first + shape_.community_size, shape_.nodes), key[2])};
  }

 private:
  Index advance(Index node, double point) const {
    while (node + 1 < shape_.nodes && below_[node + 1] <= point) ++node;
    return node;
  }

  Index draw(Index begin, Index end, RandomKey key) const {
    const double point = below_[begin] + key.uniform() * (below_[end] - below_[begin]);
    return advance(guide_[static_cast<Index>(point / step_)], point);
  }

  GraphShape shape_;
  std::vector<double> below_;  ///< the weight of all earlier nodes
  std::vector<NodeId> guide_;  ///< the node at each multiple of `step_`, to spare a binary search
  double step_ = 1;
};

/// R-MAT with quadrants 0.57, 0.19, 0.19 and 0.05. Pairs beyond the last node are drawn again.
Pair draw_rmat(Index nodes, RandomKey key) {
  const auto levels = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(nodes - 1)));
  for (std::uint32_t word = 0;;) {
    Index u = 0;
    Index v = 0;
    for (int level = 0; level < levels; ++level) {
      const double r = key.word(word++) * 0x1p-32;
      const auto past = [r](double bound) { return static_cast<Index>(r >= bound); };
      u = 2 * u + past(0.76);
      v = 2 * v + past(0.57) - past(0.76) + past(0.95);
    }
    if (u < nodes && v < nodes) return {u, v};
  }
}

/// A cube of cells, each joined to the 26 around it. Rows run on into the next row, so any number
/// of nodes will do.
Pair mesh_pair(Index nodes, Index side, Index number) {
  const Index u = number / 13 % nodes;
  const Index way = 14 + number % 13;  // the later half of a cell's 3 × 3 × 3
  return {u, (u + way % 3 - 1 + side * (way / 3 % 3 - 1 + side * (way / 9 - 1))) % nodes};
}

/// With a density that falls as x to the `-exponent`.
double power_law(double least, double most, double exponent, RandomKey key) {
  const double power = 1 - exponent;
  return std::pow(std::lerp(std::pow(least, power), std::pow(most, power), key.uniform()),
                  1 / power);
}

void shuffle(std::span<NodeId> items, RandomKey key) {
  for (Index i = std::ssize(items) - 1; i > 0; --i) std::swap(items[i], items[key[i].below(i + 1)]);
}

/// Lancichinetti, Fortunato and Radicchi (2008), without its rewiring of repeats: power laws of 2.5
/// for the degrees and 1.5 for the communities' sizes. Each two entries are an edge.
std::vector<NodeId> lfr_ends(const GraphShape& shape, RandomKey key) {
  std::vector<double> weights(shape.nodes);
  for (Index node = 0; double& weight : weights) weight = power_law(1, 40, 2.5, key[0][node++]);
  const double unit =
      static_cast<double>(shape.edges_drawn) / std::reduce(weights.begin(), weights.end());
  std::vector<NodeId> inside;
  std::vector<NodeId> outside;
  for (Index first = 0, end = 0; first < shape.nodes; first = end) {
    end = std::min<Index>(first + std::llround(power_law(500, 50'000, 1.5, key[1][first])),
                          shape.nodes);
    const Index start = std::ssize(inside);
    for (auto node = static_cast<NodeId>(first); node < end; ++node) {
      const RandomKey own = key[2][node];
      const auto degree = static_cast<Index>(unit * weights[node] + own.uniform());
      for (Index i = 0; i < degree; ++i) {
        (own[i].uniform() < shape.fraction_inside ? inside : outside).push_back(node);
      }
    }
    inside.resize(inside.size() / 2 * 2);
    shuffle(std::span(inside).subspan(start), key[3][first]);
  }
  shuffle(outside, key[4]);
  inside.insert(inside.end(), outside.begin(), outside.end());
  inside.resize(std::max<std::size_t>(inside.size(), 2));
  return inside;
}

/// Points that are uniform in a cube, in a grid of cells for finding the nearest.
class Cloud {
 public:
  Cloud(Index points, RandomKey key)
      : side_(std::max<Index>(std::llround(std::cbrt(points / 8)), 1)),
        points_(points),
        cells_(side_ * side_ * side_) {
    for (NodeId number = 0; Point& point : points_) {
      for (Index axis = 0; double& x : point) {
        x = static_cast<double>(side_) * key[number][axis++].uniform();
      }
      cells_[(cell_of(point[0]) * side_ + cell_of(point[1])) * side_ + cell_of(point[2])].push_back(
          number++);
    }
  }

  /// With the point itself in the place of those that a tiny cloud lacks.
  void find_nearest(NodeId point, std::span<NodeId> nearest) const {
    std::vector<std::pair<double, NodeId>> found;
    for (Index reach = 1; found.size() < nearest.size() && reach <= 2 * side_; reach *= 2) {
      found = within(point, reach);
    }
    std::ranges::sort(found);
    found.resize(nearest.size(), {0, point});
    std::ranges::transform(found, nearest.begin(), &std::pair<double, NodeId>::second);
  }

 private:
  using Point = std::array<double, 3>;

  Index cell_of(double x) const { return std::clamp<Index>(static_cast<Index>(x), 0, side_ - 1); }

  /// The others within that many cells' widths, with their squared distances.
  std::vector<std::pair<double, NodeId>> within(NodeId point, Index cells) const {
    const Point& own = points_[point];
    const auto reach = static_cast<double>(cells);
    std::vector<std::pair<double, NodeId>> found;
    const auto add = [&](NodeId other) {
      const Point& at = points_[other];
      const double squared =
          std::pow(at[0] - own[0], 2) + std::pow(at[1] - own[1], 2) + std::pow(at[2] - own[2], 2);
      if (other != point && squared <= reach * reach) found.emplace_back(squared, other);
    };
    for (Index x = cell_of(own[0] - reach); x <= cell_of(own[0] + reach); ++x) {
      for (Index y = cell_of(own[1] - reach); y <= cell_of(own[1] + reach); ++y) {
        for (Index z = cell_of(own[2] - reach); z <= cell_of(own[2] + reach); ++z) {
          std::ranges::for_each(cells_[(x * side_ + y) * side_ + z], add);
        }
      }
    }
    return found;
  }

  Index side_;
  std::vector<Point> points_;  ///< in cells' widths
  std::vector<std::vector<NodeId>> cells_;
};

DrawPair nearest_neighbors(Index nodes, Index each, RandomKey key) {
  const Cloud cloud(nodes, key);
  std::vector<NodeId> nearest(nodes * each);
  parallel_for(nodes, 256, [&](Index node) {
    cloud.find_nearest(static_cast<NodeId>(node), std::span(nearest).subspan(node * each, each));
  });
  return [each, nearest = std::move(nearest)](Index number, RandomKey /*key*/) {
    number %= std::ssize(nearest);
    return Pair(number / each, nearest[number]);
  };
}

/// Barabási and Albert's: a new node's edge ends where an end of an earlier edge does. Drawing that
/// end again by its number needs no memory (Sanders and Schulz, 2016).
Pair preferential_pair(Index each, Index number, RandomKey key) {
  Index end = 2 * number + 1;
  while (end % 2 == 1) end = static_cast<Index>(key[end].bits() % end);
  return {number / each, end / 2 / each};
}

/// Nine nodes in ten are users. A few of them are far more active, and a few items far more
/// popular.
Pair bipartite_pair(Index nodes, RandomKey key) {
  const Index users = nodes * 9 / 10;
  const auto skewed = [](Index count, double power, RandomKey draw) {
    return static_cast<Index>(static_cast<double>(count) * std::pow(draw.uniform(), power));
  };
  return {skewed(users, 1.5, key[0]), users + skewed(nodes - users, 3, key[1])};
}

}  // namespace

DrawPair wiring_of(const GraphShape& shape, RandomKey key) {
  if (shape.community_size > 0) return BlockModel(shape, key);
  const Index nodes = shape.nodes;
  const Index each = std::max<Index>((shape.edges_drawn + nodes) / 2 / nodes, 1);
  // Where a generator has a few edges less than are drawn, its first ones come again.
  if (shape.wiring == Wiring::knn) return nearest_neighbors(nodes, each, key);
  if (shape.wiring == Wiring::lfr) {
    return [ends = lfr_ends(shape, key)](Index number, RandomKey /*key*/) {
      const Index first = 2 * (number % (std::ssize(ends) / 2));
      return Pair(ends[first], ends[first + 1]);
    };
  }
  const Index side = std::max<Index>(2, std::llround(std::cbrt(nodes)));
  return [=, wiring = shape.wiring](Index number, RandomKey own) -> Pair {
    if (wiring == Wiring::mesh) return mesh_pair(nodes, side, number);
    if (wiring == Wiring::uniform) return {own[0].below(nodes), own[1].below(nodes)};
    if (wiring == Wiring::preferential) {
      return preferential_pair(each, number % (nodes * each), key);
    }
    return wiring == Wiring::bipartite ? bipartite_pair(nodes, own) : draw_rmat(nodes, own);
  };
}

}  // namespace vicinal
