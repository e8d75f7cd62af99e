#pragma once

#include <functional>
#include <optional>

#include "vicinal/graph/share.hpp"
#include "vicinal/halo/exchange.hpp"
#include "vicinal/ops/aggregate/gather_plan.hpp"

namespace vicinal {

/// The pipelined and bulk strategies: a pass over the local edges, and one over each piece of the
/// halo as it arrives. A rank that is alone has the first only, and its matrix need not be square.
class HaloGather final : public Gatherer {
 public:
  /// With a halo, the tuning must name the strategy and the pieces, the same on all ranks.
  HaloGather(Context& context, const ShareEdges& edges, const Tuning& tuning,
             Omit omit = Omit::nothing);
  HaloGather(Context& context, const ScheduledMatrix& matrix)
      : context_(&context), own_columns_(matrix.columns), plan_(context, matrix) {}

  Tuning tuning(Index width) const override { return plan_.tuning(width); }
  Index rows_moved() const override { return plan_.columns() - own_columns_; }
  bool has_passes() const override { return exchange_.has_value(); }
  Index window_bytes(RowSize size) const override;
  Index workspace_bytes(RowSize size) const override;
  void run(const Gather& gather, const Storage& workspace) const override;

  // For kernels other than Gather's.

  const GatherPlan& plan() const { return plan_; }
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
  GatherPlan plan_;
};

/// For ops that need whole halo rows at hand: completes the tuning with the pipelined or the bulk
/// strategy. Throws an InputError that names `op` if the direct one is asked for.
Tuning choose_halo_exchange(std::string_view op, const ShareEdges& edges, Index width,
                            const Tuning& tuning);

}  // namespace vicinal
