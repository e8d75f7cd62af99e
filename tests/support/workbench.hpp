// A function on one shard of a graph, for tests to fill and run.
#pragma once

#include <vector>

#include "vicinal/ir/ops.hpp"
#include "vicinal/runtime/executable.hpp"

namespace vicinal::test {

class Workbench {
 public:
  explicit Workbench(const GraphShard& its_shard, const TopologyOptions& options = {});

  /// From a host matrix with a row for each node of the whole graph.
  ir::Value on_nodes(const Tensor& whole, DType dtype = DType::float32);
  /// The same, with the type given in full.
  ir::Value input(const Tensor& whole, const ir::Type& type,
                  ir::InputKind kind = ir::InputKind::variable);
  /// From a host matrix that every rank holds.
  ir::Value fixed(const Tensor& matrix);

  /// Its arena starts as NaNs, so that a value that is never written fails any comparison.
  Executable compile(const std::vector<ir::Value>& outputs);
  /// This rank's part of each, on the host.
  std::vector<Tensor> run(const std::vector<ir::Value>& outputs);

  GraphShard shard;
  std::shared_ptr<const Topology> topology;
  ir::Function function;
  ir::GraphRef graph;
  Bindings bindings;
};

struct BothWays {
  Tensor output;
  Tensor input_gradient;
};

struct AggregateCase {
  Reduce reduce = Reduce::sum;
  Tuning tuning = {};
  Index width = 128;
  DType dtype = DType::float32;
};

/// From a shard's rows on the device, to the host.
BothWays aggregate_both_ways(const GraphShard& shard, const AggregateCase& test,
                             const Tensor& input, const Tensor& gradient);

/// Compares those with the float64 reference, on random rows.
void expect_aggregation(const GraphShard& shard, const AggregateCase& test);

}  // namespace vicinal::test
