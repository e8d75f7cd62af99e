#include "vicinal/graph/multilevel/level.hpp"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "vicinal/core/host_memory.hpp"
#include "vicinal/graph/rows.hpp"

namespace vicinal::multilevel {
namespace {

/// Floats hold whole numbers exactly up to here.
constexpr Index heaviest_edge = 1 << 24;

/// What cutting an edge costs at one end. A hub lies in most halos whether that is cut or not.
std::uint8_t stake_of(Index degree) {
  constexpr Index middling = 16;
  return static_cast<std::uint8_t>(ceil_div(16 * middling, middling + degree));
}

Csr rows_from(const Holders& holders, Csr matrix, NodeId first, NodeId end,
              const std::vector<std::uint8_t>& stakes) {
  matrix.values = {};
  if (end - first == matrix.rows && !holders.are_several()) {
    validate(matrix);
  } else {
    std::vector<NodeId> rows(end - first);
    std::iota(rows.begin(), rows.end(), first);
    matrix = take_rows(holders, matrix, Tensor::of(rows));
  }
  matrix.values = Tensor::host(DType::float32, {matrix.entries()});
  parallel_for(matrix.rows, 1024,
               [&, in = view_of(matrix), values = matrix.values.data<float>()](Index row) {
                 for (Index e = in.offsets[row]; e < in.offsets[row + 1]; ++e) {
                   const NodeId other = in.indices[e];
                   values[e] = other == first + row
                                   ? 0
                                   : static_cast<float>(stakes[first + row] + stakes[other]);
                 }
               });
  return matrix;
}

/// A matrix whose rows are what `add_row(row, tally)` adds up.
template <class AddRow>
Csr tallied(Index rows, Index columns, const AddRow& add_row) {
  const Index block = std::clamp<Index>(rows / 64, 16, 1024);
  std::vector<std::vector<std::pair<NodeId, float>>> blocks(ceil_div(rows, block));
  std::vector<Index> offsets(rows + 1);
  parallel_attempts(rows, block, [&](Index begin, Index end) {
    Tally tally;
    auto& own = blocks[begin / block];
    for (Index row = begin; row < end; ++row) {
      add_row(static_cast<NodeId>(row), tally);
      offsets[row + 1] = std::ssize(tally.entries());
      for (const Tally::Entry& entry : tally.entries()) {
        own.emplace_back(entry.key, static_cast<float>(std::min(entry.sum, heaviest_edge)));
      }
    }
    own.shrink_to_fit();
  });
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  Csr matrix{rows, columns, Tensor::of(offsets), Tensor::host(DType::int32, {offsets.back()}),
             Tensor::host(DType::float32, {offsets.back()})};
  parallel_for(
      std::ssize(blocks), 1,
      [&, indices = matrix.indices.data<NodeId>(), values = matrix.values.data<float>()](Index i) {
        for (Index e = offsets[i * block];
             const auto& [column, value] : std::exchange(blocks[i], {})) {
          indices[e] = column;
          values[e++] = value;
        }
      });
  if (matrix.entries() > 1 << 20) release_free_memory();
  return matrix;
}

/// The sum of matrices of one shape.
Csr sum_of(const std::vector<CsrView>& terms, Index rows, Index columns) {
  return tallied(rows, columns, [&](NodeId row, Tally& tally) {
    Index most = 0;
    for (const CsrView& term : terms) most += term.length(row);
    tally.reset(std::min(most, columns));
    for (const CsrView& term : terms) {
      for (Index e = term.offsets[row]; e < term.offsets[row + 1]; ++e) {
        tally.add(term.indices[e], static_cast<Index>(term.values[e]));
      }
    }
  });
}

/// Each rank has a term of every row, and gets the sums of its own.
Csr scattered(Communicator& ranks, Csr terms, const std::vector<NodeId>& starts) {
  const CsrView own = view_of(terms);
  std::vector<std::span<const Index>> offsets;
  std::vector<std::span<const NodeId>> indices;
  std::vector<std::span<const float>> values;
  for (int peer = 0; peer < ranks.size(); ++peer) {
    offsets.emplace_back(own.offsets + starts[peer], own.offsets + starts[peer + 1] + 1);
    indices.emplace_back(own.indices + offsets.back().front(), own.indices + offsets.back().back());
    values.emplace_back(own.values + offsets.back().front(), indices.back().size());
  }
  auto all_offsets = ranks.all_to_all(offsets);
  const auto all_indices = ranks.all_to_all(indices);
  terms.indices = {};
  const auto all_values = ranks.all_to_all(values);
  terms.values = {};
  std::vector<CsrView> views;
  for (int peer = 0; peer < ranks.size(); ++peer) {
    for (const Index first = all_offsets[peer].front(); Index& offset : all_offsets[peer]) {
      offset -= first;
    }
    views.push_back({all_offsets[peer].data(), all_indices[peer].data(), all_values[peer].data()});
  }
  return sum_of(views, starts[ranks.rank() + 1] - starts[ranks.rank()], terms.columns);
}

}  // namespace

Level Level::of(Communicator& ranks, const Graph& graph) {
  const Index nodes = graph.nodes();
  const CsrView in{graph.offsets()};
  Level level{&ranks, std::vector<Index>(nodes)};
  std::vector<std::uint8_t> stakes(nodes);
  parallel_for(nodes, 1 << 14, [&](Index node) {
    level.loads[node] = load_of(graph, node);
    stakes[node] = stake_of(in.length(node));
  });
  for (Index rank = 0; rank <= ranks.size(); ++rank) {
    const Index before = (graph.edges() + nodes) * rank / ranks.size();
    level.starts.push_back(static_cast<NodeId>(*std::ranges::partition_point(
        std::views::iota(Index{0}, nodes + 1),
        [&](Index node) { return in.offsets[node] + node < before; })));
  }
  const NodeId end = level.starts[ranks.rank() + 1];
  level.is_finest = true;
  level.rows = rows_from(graph.holders(), graph.held_incoming(), level.first(), end, stakes);
  if (graph.symmetric()) return level;
  const Csr out = rows_from(graph.holders(), graph.held_outgoing(), level.first(), end, stakes);
  level.rows = sum_of({view_of(level.rows), view_of(out)}, out.rows, nodes);
  return level;
}

Level Level::contracted(const std::vector<NodeId>& clusters, Index count) const {
  Level coarse{ranks, std::vector<Index>(count)};
  for (Index node = 0; node < nodes(); ++node) {
    if (clusters[node] >= 0) coarse.loads[clusters[node]] += loads[node];
  }
  for (Index rank = 0; rank <= ranks->size(); ++rank) {
    coarse.starts.push_back(static_cast<NodeId>(count * rank / ranks->size()));
  }
  // Each cluster's own rows, as a linked list.
  std::vector<NodeId> heads(count, -1);
  std::vector<NodeId> next(rows.rows);
  for (auto row = static_cast<NodeId>(rows.rows) - 1; row >= 0; --row) {
    if (const NodeId cluster = clusters[first() + row]; cluster >= 0) {
      next[row] = std::exchange(heads[cluster], row);
    }
  }
  coarse.rows = tallied(count, count, [&, fine = view_of(rows)](NodeId cluster, Tally& tally) {
    Index most = 0;
    for (NodeId row = heads[cluster]; row >= 0; row = next[row]) most += fine.length(row);
    tally.reset(std::min(most, count));
    for (NodeId row = heads[cluster]; row >= 0; row = next[row]) {
      for (Index e = fine.offsets[row]; e < fine.offsets[row + 1]; ++e) {
        const NodeId other = clusters[fine.indices[e]];
        if (other >= 0 && other != cluster) tally.add(other, static_cast<Index>(fine.values[e]));
      }
    }
  });
  if (ranks->size() > 1) coarse.rows = scattered(*ranks, std::move(coarse.rows), coarse.starts);
  return coarse;
}

Level Level::gathered(Communicator& alone) const {
  const auto all = [&]<class T>(std::span<const T> own) {
    return ranks->concatenate(std::vector(own.begin(), own.end()));
  };
  std::vector<Index> offsets(rows.rows);
  for (Index row = 0; row < rows.rows; ++row) offsets[row] = view_of(rows).length(row);
  offsets = starts_from(ranks->concatenate(std::move(offsets)));
  return {
      &alone,
      loads,
      {0, static_cast<NodeId>(nodes())},
      {nodes(), nodes(), Tensor::of(offsets), Tensor::of(all(rows.indices.span<const NodeId>())),
       Tensor::of(all(rows.values.span<const float>()))}};
}

}  // namespace vicinal::multilevel
