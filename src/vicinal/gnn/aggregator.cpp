#include "vicinal/gnn/aggregator.hpp"

#include <algorithm>
#include <array>

#include "vicinal/core/pipeline.hpp"
#include "vicinal/nn/operators.hpp"

namespace vicinal {
namespace {

constexpr Index slices_held = 2;

}  // namespace

Aggregator::Aggregator(const GraphShard& graph, Reduce reduce, const TopologyOptions& options)
    : reduce_(reduce), bindings_(graph.shared_communicator()) {
  const ir::Rows nodes = function_.rows("nodes");
  graph_ = function_.graph(nodes, nodes, graph.whole().weighted());
  bindings_.bind(graph_, std::make_shared<const Topology>(graph, options));
  const auto topology =
      bindings_.topology(reduce == Reduce::gcn ? with_self_loops(graph_) : graph_);
  plan_ = &(topology->before_loops() ? topology->before_loops() : topology)
               ->by(End::target)
               .plan(is_linear(reduce) ? Reduction::sum : Reduction::extreme);
  // The factors of the edges are computed now, so that what is left of the memory is known.
  const auto column = [&] {
    return graph.context().empty(Layout::contiguous(DType::float32, {graph.nodes(), 1}));
  };
  bind(column(), column());
}

const Aggregator::Compiled& Aggregator::compiled(Index width, DType dtype) {
  auto known = programs_.find({width, dtype});
  if (known == programs_.end()) {
    const ir::Value input = function_.input(ir::Type::matrix(graph_.sources(), width, dtype));
    known = programs_
                .emplace(std::pair(width, dtype),
                         Compiled{input, ir::Program({nn::aggregate(graph_, input, reduce_)})})
                .first;
  }
  return known->second;
}

Executable Aggregator::bind(const Tensor& input, const Tensor& output, const Storage& spare) {
  const std::scoped_lock lock(mutex_);
  const auto& [rows, program] = compiled(input.columns(), input.dtype());
  bindings_.bind(rows, input);
  bindings_.write_to(program.outputs().front(), output);
  Executable executable(program, bindings_, {.spare = spare, .captures = false});
  bindings_.forget(rows);
  bindings_.forget(program.outputs().front());
  return executable;
}

/// If even the narrowest slice does not fit, allocating it will say so.
Index Aggregator::widest_slice(const Tensor& features, Index room) const {
  const Index width = features.columns();
  const auto fits = [&](Index columns, Index matrices) {
    const RowSize size{columns, features.dtype()};
    return matrices * scratch_bytes(features.rows(), columns, size.dtype) +
               plan_->workspace_bytes(size) + plan_->window_bytes(size) <=
           room;
  };
  if (fits(width, 2)) return width;
  Index columns = round_up(ceil_div(width, 2), 8);
  while (columns > 8 && !fits(columns, slices_held + 1)) columns -= columns > 64 ? 32 : 8;
  return std::min(columns, width);
}

Aggregator::FromHost Aggregator::run_from_host(const Tensor& features, Index room) {
  Context& context = bindings_.context();
  const Index width = features.columns();
  const DType dtype = features.dtype();
  const Index slice = bindings_.communicator()->min(widest_slice(features, room));
  const Layout layout = Layout::padded(dtype, {features.rows(), slice});
  const Tensor output = context.empty(layout);
  if (slice == width) {
    const Executable whole = bind(context.to_device(features), output);
    whole.run_as("aggregate", width);
    return {context.download(output), slice};
  }

  // The result takes the place of the features, slice by slice.
  const Tensor pinned = context.pinned(Layout::contiguous(dtype, features.shape()));
  context.copy(pinned, features);
  const std::array<Tensor, slices_held> inputs{context.empty(layout), context.empty(layout)};
  const auto columns = [&](Index piece) { return std::min(slice, width - piece * slice); };
  const auto on_host = [&](Index piece) { return pinned.slice(1, piece * slice, columns(piece)); };
  const auto input = [&](Index piece) {
    return inputs.at(piece % slices_held).slice(1, 0, columns(piece));
  };
  Storage workspace;
  const auto use = [&](Index piece) {
    const Tensor result = output.slice(1, 0, columns(piece));
    const Executable part = bind(input(piece), result, workspace);
    workspace = part.arena();
    part.run_as("aggregate", columns(piece));
    context.queue_copy(on_host(piece), result);
  };
  Pipeline(context, slices_held)
      .run({.pieces = ceil_div(width, slice),
            .fetch = [&](Index piece) { context.queue_copy(input(piece), on_host(piece)); },
            .use = use});
  context.synchronize();
  return {pinned, slice};
}

}  // namespace vicinal
