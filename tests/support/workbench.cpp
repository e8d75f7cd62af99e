#include "tests/support/workbench.hpp"

#include "tests/support/checks.hpp"
#include "tests/support/samples.hpp"
#include "vicinal/ir/gradients.hpp"
#include "vicinal/kernels/precision.hpp"
#include "vicinal/kernels/topology/reference.hpp"
#include "vicinal/nn/operators.hpp"

namespace vicinal::test {

Workbench::Workbench(const GraphShard& its_shard, const TopologyOptions& options)
    : shard(its_shard),
      topology(std::make_shared<const Topology>(shard, options)),
      function({.is_distributed = shard.communicator().size() > 1}),
      bindings(shard.shared_communicator()) {
  const ir::Rows nodes = function.rows("nodes");
  graph = function.graph(nodes, nodes, shard.whole().weighted());
  bindings.bind(graph, topology);
  bindings.set_ids(nodes, shard.context().to_device(shard.ids()));
  bindings.set_step(shard.context().to_device(Tensor::of(std::vector<Index>{3})));
}

ir::Value Workbench::on_nodes(const Tensor& whole, DType dtype) {
  return input(whole, ir::Type::matrix(graph.targets(), whole.columns(), dtype));
}

ir::Value Workbench::input(const Tensor& whole, const ir::Type& type, ir::InputKind kind) {
  const Tensor rows = type.rows == graph.targets() ? shard.take(whole)
                      : type.rows == graph.edges()
                          ? topology->take_edges(Features(whole), End::source)
                          : whole;
  const ir::Value value = function.input(type, kind);
  bindings.bind(value, shard.context().to_device(convert(rows, type.dtype)));
  return value;
}

ir::Value Workbench::fixed(const Tensor& matrix) {
  return input(matrix,
               ir::Type::matrix(ir::Rows::fixed(matrix.rows()), matrix.columns(), matrix.dtype()));
}

Executable Workbench::compile(const std::vector<ir::Value>& outputs) {
  Executable program(ir::Program(outputs), bindings);
  if (program.arena().data) shard.context().fill(program.arena(), std::byte{0xff});
  return program;
}

std::vector<Tensor> Workbench::run(const std::vector<ir::Value>& outputs) {
  const Executable program = compile(outputs);
  program.run();
  std::vector<Tensor> results(outputs.size());
  for (Index i = 0; Tensor& result : results) {
    result = shard.context().download(program.result(i++));
  }
  return results;
}

BothWays aggregate_both_ways(const GraphShard& shard, const AggregateCase& test,
                             const Tensor& input, const Tensor& gradient) {
  Workbench bench(shard, {test.tuning, input.columns()});
  const ir::Value rows = bench.bindings.input(bench.function, input, bench.graph.targets());
  const ir::Value seed = bench.bindings.input(bench.function, gradient, bench.graph.targets());
  const ir::Value output = nn::aggregate(bench.graph, rows, test.reduce);
  const std::vector<Tensor> results = bench.run({output, gradients(output, seed, {rows}).front()});
  return {results[0], results[1]};
}

void expect_aggregation(const GraphShard& shard, const AggregateCase& test) {
  const Graph& graph = shard.whole();
  SCOPED_TRACE(testing::Message() << name_of(test.reduce) << ", width " << test.width << ", "
                                  << name_of(test.dtype) << ", " << name_of(test.tuning.strategy)
                                  << ", " << graph.edges() << " edges, "
                                  << shard.communicator().size() << " ranks");
  const Tensor input = rounded(random_matrix(graph.nodes(), test.width, 1), test.dtype);
  const Tensor gradient = rounded(random_matrix(graph.nodes(), test.width, 2), test.dtype);
  const auto here = [&](const Tensor& whole) {
    return shard.context().to_device(convert(shard.take(whole), test.dtype));
  };
  const BothWays actual = aggregate_both_ways(shard, test, here(input), here(gradient));

  const Tensor expected = blank(graph.nodes(), test.width);
  const auto is_close = [&](const Tensor& mine) {
    const Tensor whole = shard.collect(convert(mine, DType::float32));
    return whole ? close(whole, expected, tolerance_of(test.dtype)) : testing::AssertionSuccess();
  };
  reference::run(graph, test.reduce, reference::Aggregate{input.view(), expected.view()});
  EXPECT_TRUE(is_close(actual.output));
  reference::run(graph, test.reduce,
                 reference::AggregateGradient{gradient.view(), expected.view(), input.view()});
  EXPECT_TRUE(is_close(actual.input_gradient));
}

}  // namespace vicinal::test
