// The direct strategy, after MGG (Wang et al., OSDI 2023): one kernel sums a row's local entries
// while its remote ones are on their way. No halo is kept, so a row travels once for each edge.
#pragma once

#include "vicinal/graph/shard.hpp"
#include "vicinal/kernels/spmm/plan.hpp"

namespace vicinal {

/// The unit of work: a part of a row's local entries, and as large a part of its remote ones.
struct ChunkPair {
  Chunk local;  ///< says where the result goes
  Chunk remote;
};

struct DirectLaunch {
  static constexpr int most_warps = 16;
  static constexpr int stage_vectors = 128;  ///< of 16 bytes, for each warp's remote rows

  Spmm spmm;
  Traversal traversal;  ///< without chunks
  const ChunkPair* pairs;
  Index pair_count;
  const RemoteRow* halo;  ///< for the columns from `gather.output.rows` on
  PeerRows peers;
  Tuning tuning;
  Index most_blocks;  ///< that the landing memory has room for
};

class DirectSpmm final : public SpmmPlan {
 public:
  /// Throws an InputError where nothing one-sided exists.
  DirectSpmm(const ShardEdges& edges, const Tuning& tuning);

  Tuning tuning(Index /*width*/) const override { return tuning_; }
  const Tensor& indices() const override { return indices_; }
  Index rows_moved() const override { return remote_entries_; }
  Index window_bytes(RowSize size) const override;
  Index workspace_bytes(RowSize size) const override { return scratch_bytes(slots_, size.width); }
  void run(const Spmm& spmm, const Storage& workspace) const override;

 private:
  std::shared_ptr<const HaloPlan> halo_;
  Tuning tuning_;
  Tensor indices_;
  Tensor needed_;
  Tensor pairs_;
  Tensor split_rows_;
  Index slots_ = 0;
  Index remote_entries_ = 0;
};

namespace cpu {
void run(Context& context, const DirectLaunch& op);
}  // namespace cpu

namespace cuda {
/// By pointer. The split rows are left to the caller.
void run(Context& context, const DirectLaunch& op);
}  // namespace cuda

}  // namespace vicinal
