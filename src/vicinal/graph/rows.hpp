// The rows of contiguous host tensors, whatever their type.
#pragma once

#include <algorithm>
#include <numeric>
#include <ranges>

#include "vicinal/comm/communicator.hpp"
#include "vicinal/core/parallel.hpp"
#include "vicinal/graph/parts.hpp"

namespace vicinal {

Index row_bytes(const Tensor& tensor);

/// A new tensor like this one, with another number of rows.
Tensor with_rows(const Tensor& like, Index rows);

/// A copy of the rows that the int32 `rows` lists.
Tensor take_rows(const Tensor& whole, const Tensor& rows);

/// The same of a list, which stays empty if it is.
template <class T>
std::vector<T> take_items(const std::vector<T>& whole, const std::vector<NodeId>& rows) {
  std::vector<T> taken(whole.empty() ? 0 : rows.size());
  for (std::size_t i = 0; i < taken.size(); ++i) taken[i] = whole[rows[i]];
  return taken;
}

/// Where runs of these lengths start, and then the end.
inline std::vector<Index> starts_from(std::vector<Index> lengths) {
  lengths.push_back(0);
  std::exclusive_scan(lengths.begin(), lengths.end(), lengths.begin(), Index{0});
  return lengths;
}

/// Each once, rising.
inline std::vector<NodeId> distinct_nodes(std::vector<NodeId> nodes) {
  std::ranges::sort(nodes);
  nodes.erase(std::ranges::unique(nodes).begin(), nodes.end());
  return nodes;
}

/// Where each of the nodes stands in a rising list that holds them all.
std::vector<NodeId> places_among(const std::vector<NodeId>& rising, std::span<const NodeId> nodes);

/// One under another. One alone is not copied.
Tensor join_rows(const std::vector<Tensor>& parts);

/// On rank 0 all ranks' rows, one rank after another; elsewhere nothing.
Tensor stack_rows(Communicator& communicator, const Tensor& mine);

/// Those under `count` for which it `holds`, in order. It is asked twice, on any thread.
template <class Holds>
std::vector<NodeId> rows_where(Index count, const Holds& holds) {
  constexpr Index block = 1 << 16;
  std::vector<Index> starts(ceil_div(count, block) + 1);
  parallel_blocks(count, block, [&](Index begin, Index end) {
    starts[begin / block + 1] = std::ranges::count_if(std::views::iota(begin, end), holds);
  });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<NodeId> rows(starts.back());
  parallel_blocks(count, block, [&](Index begin, Index end) {
    std::ranges::copy_if(std::views::iota(begin, end), rows.begin() + starts[begin / block], holds);
  });
  return rows;
}

}  // namespace vicinal
