// Neighbour aggregation on its own: y[v] reduces weight * x[u] over the edges from u to v.
#pragma once

#include <map>
#include <mutex>

#include "vicinal/runtime/executable.hpp"

namespace vicinal {

/// One graph and one reduction, for any width and type of float. The ranks of a job make all calls
/// together.
class Aggregator {
 public:
  Aggregator(const GraphShard& graph, Reduce reduce, const TopologyOptions& options = {});

  const SpmmPlan& plan() const { return *plan_; }
  /// For these two matrices on the device. Any thread may ask.
  Executable bind(const Tensor& input, const Tensor& output, const Storage& spare = {});

  struct FromHost {
    Tensor output;        ///< contiguous, on the host, of the features' type
    Index slice_columns;  ///< fewer than the width if it was streamed
  };

  /// If the features, the result and the workspace do not fit in `room` bytes of the device, they
  /// stay in pinned memory and pass through a slice of columns at a time: columns do not mix, so
  /// each value still travels once.
  FromHost run_from_host(const Tensor& features, Index room);

 private:
  struct Compiled {
    ir::Value input;
    ir::Program program;
  };

  const Compiled& compiled(Index width, DType dtype);
  Index widest_slice(const Tensor& features, Index room) const;

  Reduce reduce_;
  ir::Function function_;
  ir::GraphRef graph_;
  Bindings bindings_;
  const SpmmPlan* plan_;
  std::map<std::pair<Index, DType>, Compiled> programs_;
  std::mutex mutex_;
};

}  // namespace vicinal
