#include "vicinal/halo/halo_plan.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace vicinal {

HaloPlan::HaloPlan(SharedCommunicator communicator, Index own_rows, std::vector<RemoteRow> needed)
    : communicator_(std::move(communicator)),
      own_rows_(own_rows),
      needed_(std::move(needed)),
      wanted_(communicator_->size()),
      most_rows_(communicator_->max(rows())),
      most_own_rows_(communicator_->max(own_rows)) {
  const int ranks = communicator_->size();
  std::vector<std::vector<NodeId>> requests(ranks);
  for (const RemoteRow remote : needed_) requests[remote.owner].push_back(remote.row);
  std::vector<Index> counts(ranks);
  for (int peer = 0; peer < ranks; ++peer) counts[peer] = std::ssize(requests[peer]);
  counts_ = communicator_->all_gather(counts);

  Messages messages;
  for (int peer = 0; peer < ranks; ++peer) {
    wanted_[peer].resize(count(peer, communicator_->rank()));
    messages.sends.push_back(message_of(peer, std::span(requests[peer])));
    messages.receives.push_back(message_of(peer, std::span(wanted_[peer])));
  }
  communicator_->deliver(messages);
}

Index HaloPlan::start(int reader, int owner) const {
  const int ranks = communicator_->size();
  Index rows = 0;
  for (int peer = (reader + 1) % ranks; peer != owner; peer = (peer + 1) % ranks) {
    rows += count(reader, peer);
  }
  return rows;
}

HaloPlan::Piece HaloPlan::piece(Index piece, Index pieces) const {
  const int me = communicator_->rank();
  const auto edge = [&](int reader, Index at) { return start(reader, reader) * at / pieces; };
  // Of the owner's rows in the reader's halo, those that lie in the piece.
  const auto overlap = [&](int reader, int owner) {
    const Index from = start(reader, owner);
    const Index first = std::max(from, edge(reader, piece));
    return std::pair(first, std::min(from + count(reader, owner), edge(reader, piece + 1)) - first);
  };
  Piece result{.first = edge(me, piece), .count = edge(me, piece + 1) - edge(me, piece)};
  for (int peer = 0; peer < communicator_->size(); ++peer) {
    if (const auto [first, rows] = overlap(me, peer); rows > 0) {
      result.receives.push_back({peer, first, rows});
    }
    if (const auto [first, rows] = overlap(peer, me); rows > 0) {
      result.sends.push_back({peer, first - start(peer, me), rows});
    }
  }
  return result;
}

Tensor HaloPlan::extend(const Tensor& own) const {
  Shape shape = own.shape();
  shape.front() = 1;
  const Index bytes =
      std::accumulate(shape.begin(), shape.end(), size_of(own.dtype()), std::multiplies());
  shape.front() = own_rows_ + rows();
  Tensor all = Tensor::host(own.dtype(), shape);
  std::byte* data = all.storage().data.get();
  std::copy_n(own.storage().data.get(), own_rows_ * bytes, data);

  const Piece whole = piece(0, 1);
  std::vector<std::vector<std::byte>> packed(wanted_.size());
  Messages messages;
  for (const RowRun& run : whole.sends) {
    std::vector<std::byte>& to = packed[run.peer];
    for (const NodeId row : wanted_[run.peer]) {
      to.insert(to.end(), data + row * bytes, data + (row + 1) * bytes);
    }
    messages.sends.push_back(message_of(run.peer, std::span(to)));
  }
  for (const RowRun& run : whole.receives) {
    messages.receives.push_back(
        {run.peer, data + (own_rows_ + run.first) * bytes, run.count * bytes});
  }
  communicator_->deliver(messages);
  return all;
}

}  // namespace vicinal
