#include "vicinal/graph/multilevel/multilevel.hpp"

#include <algorithm>
#include <cmath>
#include <queue>

#include "vicinal/graph/multilevel/clusters.hpp"
#include "vicinal/graph/multilevel/refine.hpp"

namespace vicinal::multilevel {
namespace {

constexpr double imbalance = 0.02;
/// Of the coarsest graph.
constexpr Index nodes_for_each_part = 32;
/// From one level to the next. Refining cannot make up for a larger step on a mesh.
constexpr Index most_shrinking = 12;
constexpr int tries = 4;

/// The parts' loads are in proportion to `shares`. Where the cut `is_final`, no later step mends
/// its balance.
Parts partitioned(const Level& level, const std::vector<Index>& shares, RandomKey key,
                  bool is_final);

std::vector<Index> limits_of(const Level& level, const std::vector<Index>& shares, bool is_final) {
  const double each = static_cast<double>(level.total_load()) /
                      static_cast<double>(std::reduce(shares.begin(), shares.end()));
  // A coarse node can be split later.
  const Index slack = is_final ? 0 : level.total_load() / level.nodes() / 2;
  std::vector<Index> limits;
  limits.reserve(shares.size());
  for (const Index share : shares) {
    limits.push_back(
        static_cast<Index>(std::ceil(each * static_cast<double>(share) * (1 + imbalance))) + slack);
  }
  return limits;
}

/// Part 0 grows from a node, each time by the one that cuts least, until it has so much load.
std::vector<NodeId> grown(const Level& level, Index load, RandomKey key) {
  const CsrView edges = view_of(level.rows);
  std::vector<NodeId> parts(level.nodes(), 1);
  std::vector<float> gains(level.nodes());
  for (NodeId node = 0; node < level.nodes(); ++node) {
    for (Index e = edges.offsets[node]; e < edges.offsets[node + 1]; ++e) {
      gains[node] -= edges.values[e];
    }
  }
  std::priority_queue<std::pair<float, NodeId>> frontier;
  for (Index seed = key.below(level.nodes()), tried = 0;
       load > 0 && (tried < level.nodes() || !frontier.empty());) {
    if (frontier.empty()) frontier.emplace(0, (seed + tried++) % level.nodes());
    const NodeId node = frontier.top().second;
    frontier.pop();
    if (parts[node] == 0 || level.loads[node] > 2 * load) continue;
    parts[node] = 0;
    load -= level.loads[node];
    for (Index e = edges.offsets[node]; e < edges.offsets[node + 1]; ++e) {
      const NodeId other = edges.indices[e];
      if (parts[other] != 0) frontier.emplace(gains[other] += 2 * edges.values[e], other);
    }
  }
  return parts;
}

Parts bisected(const Level& level, const std::vector<Index>& shares,
               const std::vector<Index>& limits, RandomKey key) {
  const Index load = level.total_load() * shares[0] / (shares[0] + shares[1]);
  std::vector<Parts> found;
  found.reserve(tries);
  for (int i = 0; i < tries; ++i) {
    found.push_back(refined(level, grown(level, load, key[i]), limits));
  }
  return std::ranges::min(found, {}, &Parts::score);
}

/// By recursive bisection, on one rank.
std::vector<NodeId> halved(const Level& level, Index count, RandomKey key) {
  if (count == 1 || level.nodes() == 0) return std::vector<NodeId>(level.nodes());
  const std::vector shares{count / 2, count - count / 2};
  const std::vector<NodeId> sides = partitioned(level, shares, key, false).of_nodes;
  std::vector<NodeId> parts(level.nodes());
  parallel_attempts(2, 1, [&](Index side, Index /*end*/) {
    std::vector<NodeId> places(level.nodes(), -1);
    NodeId size = 0;
    for (Index node = 0; node < level.nodes(); ++node) {
      if (sides[node] == side) places[node] = size++;
    }
    const std::vector<NodeId> within =
        halved(level.contracted(places, size), shares[side], key[-1 - side]);
    for (Index node = 0; node < level.nodes(); ++node) {
      if (places[node] >= 0) {
        parts[node] = within[places[node]] + static_cast<NodeId>(side * shares[0]);
      }
    }
  });
  return parts;
}

Parts partitioned(const Level& level, const std::vector<Index>& shares, RandomKey key,
                  bool is_final) {
  const std::vector<Index> limits = limits_of(level, shares, is_final);
  const Index fewest = nodes_for_each_part * std::ssize(shares);
  if (level.nodes() > 2 * fewest) {
    const Index most_load = level.total_load() / std::max(fewest, level.nodes() / most_shrinking);
    auto [parts, count] = find_clusters(level, most_load, key[0]);
    if (10 * count < 9 * level.nodes()) {
      const Parts coarse = partitioned(level.contracted(parts, count), shares, key[1], false);
      for (NodeId& part : parts) part = coarse.of_nodes[part];
      return refined(level, std::move(parts), limits);
    }
  }
  Communicator alone(level.ranks->context());
  const Level whole = level.gathered(alone);
  if (shares.size() == 2) return bisected(whole, shares, limits, key[2]);
  return refined(whole, halved(whole, std::ssize(shares), key[2]), limits);
}

}  // namespace

std::vector<NodeId> find_parts(const Level& level, int count) {
  if (count == 1 || level.nodes() == 0) return std::vector<NodeId>(level.nodes());
  return partitioned(level, std::vector<Index>(count, 1), RandomKey(0), true).of_nodes;
}

}  // namespace vicinal::multilevel
