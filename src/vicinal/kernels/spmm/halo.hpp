#pragma once

#include <functional>
#include <optional>

#include "vicinal/graph/shard.hpp"
#include "vicinal/halo/exchange.hpp"
#include "vicinal/kernels/spmm/local.hpp"

namespace vicinal {

/// The pipelined and bulk strategies: a pass over the local edges, and one over each piece of the
/// halo as it arrives. A rank that is alone has the first only, and its matrix need not be square.
class HaloSpmm final : public SpmmPlan {
 public:
  /// With a halo, the tuning must name the strategy and the pieces, the same on all ranks.
  HaloSpmm(Context& context, const ShardEdges& edges, const Tuning& tuning,
           Omit omit = Omit::nothing);
  HaloSpmm(Context& context, const ScheduledMatrix& matrix)
      : context_(&context), own_columns_(matrix.columns), plan_(context, matrix) {}

  Tuning tuning(Index width) const override { return plan_.tuning(width); }
  Index rows_moved() const override { return plan_.columns() - own_columns_; }
  const Tensor& indices() const override { return plan_.indices(); }
  Index window_bytes(RowSize size) const override;
  Index workspace_bytes(RowSize size) const override;
  void run(const Spmm& spmm, const Storage& workspace) const override;

  // For kernels other than Spmm's.

  bool has_passes() const { return exchange_.has_value(); }
  const LocalSpmm& plan() const { return plan_; }
  /// The rows of a first pass's input.
  Index own_columns() const { return own_columns_; }
  Index exchange_bytes(Index words) const;
  /// Calls `pass` with each pass's number and rows, the first with `mine`. All ranks call it
  /// together.
  void each_pass(ConstAnyMatrix mine, const Storage& workspace,
                 const std::function<void(Index, ConstAnyMatrix)>& pass) const;

 private:
  Context* context_;
  Index own_columns_;
  bool overlaps_ = false;
  Omit omit_ = Omit::nothing;
  std::optional<Exchange> exchange_;
  LocalSpmm plan_;
};

}  // namespace vicinal
