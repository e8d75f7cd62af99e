#pragma once

#include "vicinal/ops/aggregate/aggregate.hpp"

namespace vicinal {

struct HostAggregate {
  Tensor output;        ///< contiguous, on the host, of the features' type
  Index slice_columns;  ///< fewer than the width if it was streamed
};

/// Aggregates features that lie on the host. If they, the result and the workspace do not fit in
/// `room` bytes of the device, they stay in pinned memory and pass through a slice of columns at a
/// time: columns do not mix, so each value still travels once. All ranks call it together.
HostAggregate aggregate_from_host(const AggregatePlan& plan, const Tensor& features, Index room);

}  // namespace vicinal
