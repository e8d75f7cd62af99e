#include "vicinal/graph/partitioners.hpp"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "vicinal/graph/multilevel/multilevel.hpp"
#include "vicinal/io/limits.hpp"
#include "vicinal/io/row.hpp"

namespace vicinal {

Partition cut_little(Communicator& readers, const Graph& graph, int ranks) {
  return partition_of(multilevel::find_parts(multilevel::Level::of(readers, graph), ranks), ranks);
}

Partition cut_little(const Graph& graph, int ranks) {
  return cut_little(*graph.holders(), graph, ranks);
}

Partition cut_evenly(const Graph& graph, int ranks) {
  const Index nodes = graph.nodes();
  Index total = 0;
  for (Index node = 0; node < nodes; ++node) total += multilevel::load_of(graph, node);
  std::vector<Index> starts(ranks + 1, nodes);
  for (Index node = 0, before = 0, rank = 0; node < nodes; ++node) {
    const Index load = multilevel::load_of(graph, node);
    while (rank < ranks && (2 * before + load) * ranks >= 2 * total * rank) starts[rank++] = node;
    before += load;
  }
  return {{}, std::move(starts)};
}

Partition partition_of(std::span<const NodeId> owners, int ranks) {
  std::vector<Index> starts(ranks + 1);
  for (const NodeId owner : owners) ++starts[owner + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<Index> next = starts;
  const Tensor ordering = Tensor::host(DType::int32, {std::ssize(owners)});
  auto* items = ordering.data<NodeId>();
  for (NodeId node = 0; const NodeId owner : owners) items[next[owner]++] = node++;
  return {ordering, std::move(starts)};
}

Tensor owners_in(const Partition& partition) {
  Tensor owners = Tensor::host(DType::int32, {partition.items()});
  for (int rank = 0; rank < partition.ranks(); ++rank) {
    const Tensor nodes = partition.items_of(rank);
    for (const NodeId node : nodes.span<const NodeId>()) owners.data<NodeId>()[node] = rank;
  }
  return owners;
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
  if (std::ssize(owners) != nodes) {
    fail_in(path,
            fmt::format("it has {} lines for {} nodes; give every node one", owners.size(), nodes));
  }
  return partition_of(owners, ranks);
}

}  // namespace vicinal
