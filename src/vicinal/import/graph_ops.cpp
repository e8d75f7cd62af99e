#include "vicinal/import/graph_ops.hpp"

#include <limits>

#include "vicinal/import/epilogue.hpp"
#include "vicinal/import/views.hpp"
#include "vicinal/ir/elementwise.hpp"
#include "vicinal/ir/epilogue.hpp"
#include "vicinal/ir/segments.hpp"

namespace vicinal::imported {
namespace {

Value on_stage(Stage& stage, const Buffer& buffer) {
  return buffer.constant ? stage.constant(buffer.constant) : buffer.value;
}

/// In the type that the precision gives rows, in order.
Value source_rows(const KeptGraph& graph, const Array& rows) {
  const DType held = graph.stage->storage_for(rows.dtype());
  return viewed_as(graph, packed(rows, held).memory->buffer(),
                   ir::Type::matrix(graph.edges.sources(), rows.shape()[1], held));
}

}  // namespace

Value viewed_as(const KeptGraph& graph, const Buffer& buffer, const ir::Type& type) {
  return ir::reshape(on_stage(*graph.stage, buffer), type);
}

Buffer as_buffer(const KeptGraph& graph, Value rows) {
  return {{},
          graph.stage,
          ir::reshape(
              rows, {.dtype = rows.dtype(), .array = {graph.topology().targets(), rows.width()}})};
}

std::optional<KeptGraph> keep_graph(Stage& stage, const Array& sources, const Array& targets,
                                    Index source_count, Index target_count) {
  constexpr Index most_nodes = std::numeric_limits<NodeId>::max() - 1;
  if (std::max(source_count, target_count) > most_nodes) return std::nullopt;
  const auto ends = [&](const Array& nodes) {
    return on_stage(stage, cast(nodes, DType::int32).buffer());
  };
  const auto edges = stage.keep_graph(ends(sources), ends(targets), source_count, target_count);
  return edges ? std::optional(KeptGraph{&stage, *edges}) : std::nullopt;
}

Array in_degrees(const KeptGraph& graph) {
  const Tensor& sorted = graph.topology().sorted(End::target).offsets;
  const Array offsets(Buffer{{}, graph.stage, graph.stage->held(sorted)}, sorted.shape());
  const Index nodes = graph.topology().targets();
  return (slice(offsets, 0, 1, nodes) - slice(offsets, 0, 0, nodes)).reshape({nodes, 1});
}

Array aggregate(const KeptGraph& graph, const Array& rows, const Array& weights, Join join) {
  const Topology& topology = graph.topology();
  const DType held = graph.stage->storage_for(rows.dtype());
  // A GPU reads rows of odd widths at half the speed, so a copy pays if each row is read often.
  const Index own = rows.shape()[1];
  const bool pads = own > 2 && topology.edges() >= 8 * (topology.sources() + topology.targets());
  const Index width = pads ? round_up(own, 16 / size_of(held)) : own;
  const Value sources = source_rows(graph, with_zeros(rows, width));
  const Value of_edge =
      weights ? viewed_as(graph, weights.buffer(), ir::Type::scalar(graph.edges.edges())) : Value();

  const auto run = [=](const LinearEpilogue& epilogue) {
    const Value bias = epilogue.bias
                           ? viewed_as(graph, epilogue.bias.buffer(), ir::Type::matrix({}, width))
                           : Value();
    const Value joined = ir::spmm(graph.edges, End::target, join, sources, {.of_edge = of_edge});
    return as_buffer(graph, ir::with_epilogue(joined, {bias, epilogue.relu}));
  };
  const Shape shape{topology.targets(), width};
  const auto pending =
      std::make_shared<PendingLinear>(LinearOp{width, {.bias = true}, run}, LinearEpilogue());
  return slice({defer(graph.stage, {held, count_of(shape)}, pending), rows.dtype(), shape}, 1, 0,
               own);
}

}  // namespace vicinal::imported
