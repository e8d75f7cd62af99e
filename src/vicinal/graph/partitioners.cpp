#include "vicinal/graph/partitioners.hpp"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "vicinal/graph/communities.hpp"
#include "vicinal/io/limits.hpp"
#include "vicinal/io/row.hpp"

namespace vicinal {
namespace {

/// Clusters that grow by merging, with the nodes of each in a line.
class Clusters {
 public:
  Clusters(const Csr& matrix, const Tensor& labels)
      : parent_(matrix.rows), next_(matrix.rows, -1), last_(matrix.rows), volume_(matrix.rows) {
    const CsrView view = view_of(matrix);
    std::iota(parent_.begin(), parent_.end(), 0);
    std::iota(last_.begin(), last_.end(), 0);
    std::vector<NodeId> founder(matrix.rows, -1);
    for (NodeId node = 0; const NodeId label : labels.span<const NodeId>()) {
      volume_[node] = view.length(node) + 1;
      if (founder[label] < 0) founder[label] = node;
      merge(founder[label], node++);
    }
  }

  NodeId root_of(NodeId node) {
    while (parent_[node] != node) node = parent_[node] = parent_[parent_[node]];
    return node;
  }

  Index volume(NodeId root) const { return volume_[root]; }

  /// The second's nodes go behind the first's.
  void merge(NodeId first, NodeId second) {
    first = root_of(first);
    second = root_of(second);
    if (first == second) return;
    parent_[second] = first;
    next_[last_[first]] = second;
    last_[first] = last_[second];
    volume_[first] += volume_[second];
  }

  std::vector<NodeId> ordering() const {
    std::vector<NodeId> nodes;
    nodes.reserve(parent_.size());
    for (NodeId root = 0; root < std::ssize(parent_); ++root) {
      if (parent_[root] != root) continue;
      for (NodeId node = root; node >= 0; node = next_[node]) nodes.push_back(node);
    }
    return nodes;
  }

 private:
  std::vector<NodeId> parent_;
  std::vector<NodeId> next_;
  std::vector<NodeId> last_;
  std::vector<Index> volume_;
};

/// Evenly spaced edges, a few million at most, as the clusters at their ends.
struct Ties {
  std::vector<NodeId> from;
  std::vector<NodeId> to;

  explicit Ties(const Csr& matrix) {
    const CsrView view = view_of(matrix);
    const Index step = 1 + matrix.entries() / std::max<Index>(Index{1} << 22, matrix.rows);
    NodeId row = 0;
    for (Index e = 0; e < matrix.entries(); e += step) {
      while (view.offsets[row + 1] <= e) ++row;
      from.push_back(row);
      to.push_back(view.indices[e]);
    }
  }

  /// Drops those that now lie inside a cluster.
  void update(Clusters& clusters) {
    std::size_t kept = 0;
    for (std::size_t i = 0; i < from.size(); ++i) {
      from[kept] = clusters.root_of(from[i]);
      to[kept] = clusters.root_of(to[i]);
      if (from[kept] != to[kept]) ++kept;
    }
    from.resize(kept);
    to.resize(kept);
  }
};

/// Each cluster joins the neighbour that it has most ties to for that neighbour's size, which at
/// least halves their number.
void merge_neighbours(Clusters& clusters, const Ties& ties, Index nodes) {
  const Csr counts = make_csr(nodes, nodes, {ties.from, ties.to}, {.mirror = true});
  const CsrView view = view_of(counts);
  struct Wish {
    double strength;
    NodeId cluster;
    NodeId neighbour;
  };
  std::vector<Wish> wishes;
  for (NodeId cluster = 0; cluster < nodes; ++cluster) {
    Wish best{0, cluster, cluster};
    const NodeId* end = view.indices + view.offsets[cluster + 1];
    for (const NodeId* tie = view.indices + view.offsets[cluster]; tie != end;) {
      const NodeId* others = std::upper_bound(tie, end, *tie);
      const double strength = static_cast<double>(others - tie) /
                              static_cast<double>(clusters.volume(*tie)) /
                              static_cast<double>(clusters.volume(cluster));
      if (strength > best.strength) best = {strength, cluster, *tie};
      tie = others;
    }
    if (best.strength > 0) wishes.push_back(best);
  }
  // The strongest first, so that they end up closest.
  std::ranges::stable_sort(wishes, std::greater(), &Wish::strength);
  for (const Wish& wish : wishes) clusters.merge(wish.neighbour, wish.cluster);
}

Tensor find_communities_anywhere(Context& context, const Csr& matrix) {
  const Index bytes = 4 * matrix.entries() + 24 * matrix.rows;
  if (!context.on_gpu() || bytes < context.available_bytes() / 4) {
    return find_communities(context, matrix);
  }
  Context host(Device::cpu());
  return find_communities(host, matrix);
}

}  // namespace

Tensor community_ordering(Context& context, const Graph& graph) {
  const Csr& matrix = graph.incoming();
  Clusters clusters(matrix, find_communities_anywhere(context, matrix));
  Ties ties(matrix);
  for (ties.update(clusters); !ties.from.empty(); ties.update(clusters)) {
    merge_neighbours(clusters, ties, matrix.rows);
  }
  std::vector<NodeId> ordering = clusters.ordering();
  // The ids of a mesh, for one, are often as good a line already.
  const Index reach = matrix.rows / 32;
  if (locality(matrix, {}, reach) >= locality(matrix, ordering, reach)) {
    std::iota(ordering.begin(), ordering.end(), 0);
  }
  return Tensor::of(ordering);
}

Partition cut_evenly(const Graph& graph, const Tensor& ordering, int ranks) {
  const Index nodes = graph.nodes();
  const Partition whole(ordering, {0, nodes});
  const CsrView in = view_of(graph.incoming());
  // All nodes together weigh as much as all edges.
  const double node_cost = std::max(
      1.0, static_cast<double>(graph.edges()) / static_cast<double>(std::max<Index>(nodes, 1)));
  const double fraction =
      (static_cast<double>(graph.edges()) + node_cost * static_cast<double>(nodes)) / ranks;
  std::vector<Index> starts(ranks + 1, nodes);
  double before = 0;
  int rank = 0;
  for (Index place = 0; const NodeId node : whole.ordering().span<const NodeId>()) {
    const double cost = static_cast<double>(in.length(node)) + node_cost;
    while (rank < ranks && before + cost / 2 >= fraction * rank) starts[rank++] = place;
    before += cost;
    ++place;
  }
  return {ordering, std::move(starts)};
}

Partition read_partition(const Path& path, Index nodes, int ranks) {
  TextStream stream(path);
  std::vector<int> owners;
  each_block_of_rows(stream, {}, [&](Row& row) -> Commit {
    std::vector<int> block;
    while (row.next()) {
      if (row.size() != 1) row.fail("it has several fields; write one rank to a line");
      const Index owner = row.integer(0, "the rank", 0, most_nodes);
      if (owner >= ranks) {
        row.fail(
            fmt::format("the rank is {}, but the job has ranks 0 to {}; run as many ranks as the "
                        "file has parts",
                        owner, ranks - 1));
      }
      block.push_back(static_cast<int>(owner));
    }
    return [&owners, block] { owners.insert(owners.end(), block.begin(), block.end()); };
  });
  std::vector<Index> starts(ranks + 1);
  for (const int owner : owners) ++starts[owner + 1];
  if (std::ssize(owners) != nodes) {
    fail_in(path,
            fmt::format("it has {} lines for {} nodes; give every node one", owners.size(), nodes));
  }
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<Index> next = starts;
  std::vector<NodeId> ordering(nodes);
  for (NodeId node = 0; const int owner : owners) ordering[next[owner]++] = node++;
  return {Tensor::of(ordering), std::move(starts)};
}

}  // namespace vicinal
