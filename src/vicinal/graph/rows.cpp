#include "vicinal/graph/rows.hpp"

#include <algorithm>
#include <numeric>

#include "vicinal/core/error.hpp"
#include "vicinal/core/parallel.hpp"

namespace vicinal {

Index row_bytes(const Tensor& tensor) {
  if (tensor.device().is_gpu() || !tensor.is_contiguous()) {
    throw InputError("rows are shared out and collected in contiguous host memory");
  }
  return (tensor.rank() == 1 ? 1 : tensor.columns()) * size_of(tensor.dtype());
}

Tensor with_rows(const Tensor& like, Index rows) {
  Shape shape = like.shape();
  shape.front() = rows;
  return Tensor::host(like.dtype(), shape);
}

Tensor take_rows(const Tensor& whole, const Tensor& rows) {
  const Index bytes = row_bytes(whole);
  Tensor taken = with_rows(whole, rows.size());
  const std::byte* from = whole.storage().data.get();
  std::byte* to = taken.storage().data.get();
  const auto* numbers = rows.data<NodeId>();
  parallel_for(rows.size(), rows_per_block(bytes), [&](Index row) {
    std::copy_n(from + numbers[row] * bytes, bytes, to + row * bytes);
  });
  return taken;
}

std::vector<NodeId> places_among(const std::vector<NodeId>& rising, std::span<const NodeId> nodes) {
  std::vector<NodeId> places(nodes.size());
  parallel_for(std::ssize(places), 1 << 12, [&](Index i) {
    places[i] = static_cast<NodeId>(std::ranges::lower_bound(rising, nodes[i]) - rising.begin());
  });
  return places;
}

Tensor join_rows(const std::vector<Tensor>& parts) {
  if (parts.size() == 1) return parts.front();
  Index rows = 0;
  for (const Tensor& part : parts) rows += part.shape().front();
  Tensor all = with_rows(parts.at(0), rows);
  for (std::byte* next = all.storage().data.get(); const Tensor& part : parts) {
    next = std::copy_n(part.storage().data.get(), part.shape().front() * row_bytes(part), next);
  }
  return all;
}

Tensor stack_rows(Communicator& communicator, const Tensor& mine) {
  const Index bytes = row_bytes(mine);
  const std::vector<Index> counts = communicator.all_gather(std::vector{mine.shape().front()});
  Messages messages;
  messages.sends.push_back({0, mine.storage().data.get(), mine.shape().front() * bytes});
  Tensor all;
  if (communicator.rank() == 0) {
    all = with_rows(mine, std::accumulate(counts.begin(), counts.end(), Index{0}));
    std::byte* next = all.storage().data.get();
    for (int rank = 0; rank < communicator.size(); next += counts[rank++] * bytes) {
      messages.receives.push_back({rank, next, counts[rank] * bytes});
    }
  }
  communicator.deliver(messages);
  // Whoever waits hears from all, and so can name a silent rank.
  communicator.barrier();
  return all;
}

}  // namespace vicinal
