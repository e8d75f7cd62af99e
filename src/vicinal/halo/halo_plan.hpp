// Who needs which rows of whom, resolved once.
#pragma once

#include <cstdint>
#include <vector>

#include "vicinal/comm/communicator.hpp"

namespace vicinal {

/// Consecutive rows that go to, or come from, one rank.
struct RowRun {
  int peer;
  Index first;
  Index count;
};

class HaloPlan {
 public:
  /// All ranks make theirs together. `needed` is this rank's halo, grouped by owner, starting from
  /// the next rank and going round: so no two ranks start on the same owner.
  HaloPlan(SharedCommunicator communicator, Index own_rows, std::vector<RemoteRow> needed);

  Communicator& communicator() const { return *communicator_; }
  const SharedCommunicator& shared_communicator() const { return communicator_; }
  const std::vector<RemoteRow>& needed() const { return needed_; }
  Index rows() const { return std::ssize(needed_); }
  Index own_rows() const { return own_rows_; }
  /// On any rank.
  Index most_rows() const { return most_rows_; }
  Index most_own_rows() const { return most_own_rows_; }

  /// Part `piece` of `pieces` of every rank's halo, as it concerns this rank.
  struct Piece {
    Index first;  ///< in this rank's halo
    Index count;
    std::vector<RowRun> receives;  ///< rows of this rank's halo
    std::vector<RowRun> sends;     ///< entries of `wanted_by(peer)`
  };
  Piece piece(Index piece, Index pieces) const;

  /// The rows of this rank that are in that rank's halo.
  const std::vector<NodeId>& wanted_by(int peer) const { return wanted_[peer]; }

  /// This rank's rows of a contiguous host tensor, followed by those of its halo.
  Tensor extend(const Tensor& own) const;

 private:
  Index count(int reader, int owner) const { return counts_[reader * wanted_.size() + owner]; }
  /// Where the owner's rows start in the reader's halo. The reader's own place is its end.
  Index start(int reader, int owner) const;

  SharedCommunicator communicator_;
  Index own_rows_;
  std::vector<RemoteRow> needed_;
  std::vector<std::vector<NodeId>> wanted_;
  std::vector<Index> counts_;
  Index most_rows_;
  Index most_own_rows_;
};

}  // namespace vicinal
