#pragma once

#include "vicinal/core/context.hpp"
#include "vicinal/ops/aggregate/gather.hpp"

namespace vicinal {

enum class VisitOrder : std::uint8_t {
  automatic,  ///< by community where that brings neighbours closer
  as_given,   ///< for a plan that runs once or twice, and would not earn the search back
  community,
};

/// A zero leaves the choice to the plan. Only `chunk_length` can change a result's bits.
struct Tuning {
  VisitOrder order = VisitOrder::automatic;
  Index chunk_length = 0;   ///< the most entries in a chunk
  Index sort_window = 0;    ///< see ScheduleOptions
  Index slice_columns = 0;  ///< columns per pass over the matrix; on a GPU 16, 32, 64 or 128
  int block_threads = 0;    ///< on a GPU: a multiple of 32, up to 1024
};

/// The stride of rows in a workspace: whole sectors.
inline Index scratch_stride(Index width) {
  return round_up(width, 8);
}

/// A sparse matrix's pattern on the device, with all that is decided once about walking it.
class GatherPlan {
 public:
  GatherPlan(Context& context, const Csr& matrix, Tuning tuning = {});

  Index rows() const { return rows_; }
  Index columns() const { return columns_; }
  Index entries() const { return indices_.size(); }
  const Tensor& indices() const { return indices_; }
  /// Every choice made, for an input of this width.
  Tuning tuning(Index width) const;
  Index workspace_bytes(Index width) const;

  void run(const Gather& gather, const Storage& workspace) const;

 private:
  Context* context_;
  Index rows_;
  Index columns_;
  Tuning tuning_;
  Tensor indices_;
  Tensor chunks_;
  Tensor split_rows_;
  Index slots_ = 0;
};

namespace cpu {
void run(Context& context, const Gather& gather, const Walk& walk, const Tuning& tuning);
}  // namespace cpu

namespace cuda {
void run(Context& context, const Gather& gather, const Walk& walk, const Tuning& tuning);
}  // namespace cuda

}  // namespace vicinal
