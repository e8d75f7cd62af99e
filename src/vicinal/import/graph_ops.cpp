#include "vicinal/import/graph_ops.hpp"

#include <limits>

#include "vicinal/import/tail.hpp"
#include "vicinal/import/views.hpp"
#include "vicinal/ops/aggregate/gather_cost.hpp"
#include "vicinal/ops/listed/listed.hpp"

namespace vicinal::imported {
namespace {

Buffer on_stage(Stage& stage, const Buffer& buffer) {
  return buffer.constant ? Buffer{{}, &stage, stage.constant(buffer.constant)} : buffer;
}

Array held_array(const KeptGraph& graph, const Tensor& tensor) {
  return {Buffer{{}, graph.stage, graph.stage->graph().input(tensor)}, tensor.shape()};
}

/// In the type that the precision gives rows, in order.
Buffer stored_rows(const KeptGraph& graph, const Array& rows) {
  const View view = view_in(rows, graph.stage->storage_for(rows.dtype()),
                            [&](const View& found) { return found.is_whole(rows.shape()); });
  return on_stage(*graph.stage, view.memory->buffer());
}

AnyMatrix rows_in(const Tensor& all, Index width) {
  return all.reshape({all.size() / width, width}).view();
}

Op aggregation(const std::shared_ptr<const ListedPlan>& plan, RowSize size, Gather form,
               bool has_weights, const Tail& tail) {
  Op op{.name = "aggregate" + tail.name(),
        .cost = gather_cost({plan->rows(), plan->columns(), plan->entries(), has_weights}, size),
        .workspace_bytes = plan->passes()->workspace_bytes(size)};
  form.epilogue.relu = tail.relu;
  op.plan = [=, has_bias = static_cast<bool>(tail.bias)](const Operands& at) {
    Gather gather = form;
    gather.input = rows_in(at.inputs[0], size.width);
    gather.output = at.output();
    if (has_weights) gather.weights = at.inputs[1].data<float>();
    if (has_bias) gather.epilogue.bias = at.inputs.back().matrix();
    return [passes = plan->passes(), gather, room = at.workspace] { passes->run(gather, room); };
  };
  return op;
}

}  // namespace

std::optional<KeptGraph> keep_graph(Stage& stage, const Array& sources, const Array& targets,
                                    Index source_count, Index target_count) {
  constexpr Index most_nodes = std::numeric_limits<NodeId>::max() - 1;
  if (std::max(source_count, target_count) > most_nodes) return std::nullopt;
  const auto ends = [&](const Array& nodes) {
    return on_stage(stage, cast(nodes, DType::int32).buffer()).value;
  };
  const auto plan = stage.keep_graph(ends(sources), ends(targets), source_count, target_count);
  return plan ? std::optional(KeptGraph{&stage, plan}) : std::nullopt;
}

Array in_degrees(const KeptGraph& graph) {
  const Array offsets = held_array(graph, graph.plan->sorted().offsets);
  const Index nodes = graph.plan->rows();
  return (slice(offsets, 0, 1, nodes) - slice(offsets, 0, 0, nodes)).reshape({nodes, 1});
}

Array aggregate(const KeptGraph& graph, const Array& rows, const Array& weights, Join join) {
  const ListedPlan& plan = *graph.plan;
  const DType held = graph.stage->storage_for(rows.dtype());
  // A GPU reads rows of odd widths at half the speed, so a copy pays if each row is read often.
  const Index own = rows.shape()[1];
  const bool pads = own > 2 && plan.entries() >= 8 * (plan.rows() + plan.columns());
  const Index width = pads ? round_up(own, 16 / size_of(held)) : own;
  std::vector<Buffer> inputs{stored_rows(graph, with_zeros(rows, width))};
  if (weights) inputs.push_back(pick(weights, held_array(graph, plan.sorted().numbers)).buffer());

  const Shape shape{plan.rows(), width};
  const Gather form{.fold = join == Join::sum ? Fold::sum : Fold::extreme,
                    .sign = join == Join::min ? -1.0F : 1.0F};
  const auto run = [=](const Tail& tail) {
    std::vector<Buffer> all = inputs;
    if (tail.bias) all.push_back(tail.bias.buffer());
    return add_op(all, held, shape, [&](Stage& /*stage*/) {
      return aggregation(graph.plan, {width, held}, form, inputs.size() > 1, tail);
    });
  };
  const auto pending =
      std::make_shared<PendingLinear>(LinearOp{width, {.bias = true}, run}, Tail());
  return slice({defer(graph.stage, {held, count_of(shape)}, pending), rows.dtype(), shape}, 1, 0,
               own);
}

Array attend(const KeptGraph& graph, const Array& rows, const AdditiveScores& scores) {
  const AttentionSize size{Scoring::additive, scores.of_targets.shape()[1], rows.shape()[1],
                           graph.stage->storage_for(rows.dtype())};
  const Shape shape{graph.plan->rows(), size.width};
  const auto make = [&](Stage& stage) {
    const AttentionPlan plan(std::make_shared<Communicator>(stage.context()),
                             {graph.plan->passes()}, {});
    const Index sums_bytes = scratch_bytes(shape[0], size.heads);
    Op op{.name = "graph attention",
          .cost = plan.cost(size),
          .workspace_bytes = sums_bytes + plan.forward_workspace_bytes(size)};
    op.plan = [=, slope = static_cast<float>(scores.slope)](const Operands& at) {
      const Attention attention{
          .form = {size.scoring, size.heads, slope},
          .inputs = {.values = rows_in(at.inputs[0], size.width),
                     .source_scalars = rows_in(at.inputs[1], size.heads).words(),
                     .target_scalars = rows_in(at.inputs[2], size.heads).words()},
          .output = at.output(),
          .log_sums = scratch_matrix(at.workspace, shape[0], size.heads)};
      return [=, room = at.workspace.from(sums_bytes)] { plan.forward(attention, room); };
    };
    return op;
  };
  const Buffer result =
      add_op({stored_rows(graph, rows), scores.of_sources.buffer(), scores.of_targets.buffer()},
             size.dtype, shape, make);
  return {Array(result, shape).memory(), rows.dtype(), shape};
}

}  // namespace vicinal::imported
