#pragma once

#include "vicinal/graph/share.hpp"
#include "vicinal/halo/exchange.hpp"
#include "vicinal/ops/aggregate/gather_plan.hpp"

namespace vicinal {

/// The pipelined and bulk strategies: a pass over the local edges, and one over each piece of the
/// halo as it arrives.
class HaloGather final : public Gatherer {
 public:
  /// The tuning must name the strategy and the pieces, the same on all ranks.
  HaloGather(const ShareEdges& edges, const Tuning& tuning, Omit omit);

  Tuning tuning(Index width) const override { return plan_.tuning(width); }
  Index rows_moved() const override { return plan_.columns() - plan_.rows(); }
  Index window_bytes(Index extent) const override { return exchange_.window_bytes(extent); }
  Index workspace_bytes(Index width, Index extent) const override;
  void run(const Gather& gather, const Storage& workspace) const override;

 private:
  Context* context_;
  bool overlaps_;
  Omit omit_;
  Exchange exchange_;
  GatherPlan plan_;
};

}  // namespace vicinal
