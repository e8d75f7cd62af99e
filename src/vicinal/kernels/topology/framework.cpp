#include "vicinal/kernels/topology/framework.hpp"

#include "vicinal/core/error.hpp"
#include "vicinal/core/trace.hpp"
#include "vicinal/kernels/pointwise/pointwise.hpp"
#include "vicinal/kernels/spmm/cost.hpp"
#include "vicinal/kernels/topology/kernels.hpp"

namespace vicinal {
namespace {

void run_as_it_lies(Context& context, const SpmmPlan& plan, const Spmm& spmm) {
  const Index bytes = plan.workspace_bytes({spmm.input.columns, spmm.output.dtype});
  plan.run(spmm, bytes > 0 ? context.allocate(bytes) : Storage());
}

Tensor padded_like(Context& context, ConstAnyMatrix matrix) {
  return context.empty(Layout::padded(matrix.dtype, {matrix.rows, matrix.columns}));
}

void run_padded(Context& context, const SpmmPlan& plan, Spmm spmm) {
  const Tensor input = padded_like(context, spmm.input);
  const Tensor output = padded_like(context, spmm.output);
  const Pointwise back{.input = output.view(), .output = spmm.output, .epilogue = spmm.epilogue};
  run(context, Pointwise{.input = spmm.input, .output = input.view()});
  if (spmm.self && spmm.self.data == spmm.input.data) spmm.self = input.view();
  spmm.input = input.view();
  spmm.output = output.view();
  spmm.epilogue = {};
  run_as_it_lies(context, plan, spmm);
  run(context, back);
}

}  // namespace

void multiply_unpadded(Context& context, Matmul op) {
  std::vector<Tensor> copies;
  const auto pad = [&](ConstAnyMatrix& factor) {
    if (factor.aligned) return;
    const AnyMatrix copy = copies.emplace_back(padded_like(context, factor)).view();
    run(context, Pointwise{.input = std::exchange(factor, copy), .output = copy});
  };
  pad(op.left);
  if (op.transposes.left) pad(op.right);
  std::optional<Pointwise> back;
  if (!op.output.aligned && !op.transposes.left) {
    pad(op.addend);
    const AnyMatrix copy = copies.emplace_back(padded_like(context, op.output)).view();
    back = {copy, std::exchange(op.output, copy), std::exchange(op.epilogue, {})};
  }
  const Index bytes = matmul_workspace_bytes(context, op);
  plan(context, op, bytes > 0 ? context.allocate(bytes) : Storage())();
  if (back) run(context, *back);
}

void write_ends(const Topology& topology, const Tensor& ends) {
  const SortedEdges& edges = topology.sorted(End::target);
  const Index entries = edges.matrix.indices.size();
  if (ends.shape() != Shape{2, entries} || !ends.is_contiguous()) {
    throw InputError("the ends of a topology's edges need a contiguous matrix of [2, entries]");
  }
  if (entries == 0) return;
  topology.context().queue_copy(ends.slice(0, 0, 1).reshape({entries}), edges.matrix.indices);
  run(topology.context(), EachEntry{EachEntry::Kind::row,
                                    {edges.offsets.data<Index>()},
                                    topology.targets(),
                                    entries,
                                    ends.data<NodeId>() + entries});
}

void to_entries(const Topology& topology, End end, const Tensor& of_edges, float* of_entries) {
  const Tensor column = of_edges.reshape({topology.edges(), 1});
  const Tensor values = end == End::source ? topology.with_leaving_edges(column) : column;
  run(topology.context(), Reorder{topology.by(end).entries(), Integers::of(topology.edge_ids(end)),
                                  values.data<float>(), of_entries});
}

void write_factors(const Topology& topology, End end, Reduce reduce, float* factors) {
  if (reduce == Reduce::gcn && topology.sources() != topology.targets()) {
    throw InputError("gcn needs a graph that is not bipartite");
  }
  const SortedEdges& edges = topology.sorted(end);
  run(topology.context(),
      EachEntry{reduce == Reduce::gcn ? EachEntry::Kind::gcn : EachEntry::Kind::mean,
                {edges.offsets.data<Index>(), edges.matrix.indices.data<NodeId>()},
                edges.matrix.rows,
                edges.matrix.indices.size(),
                factors,
                topology.sorted(End::target).offsets.data<Index>(),
                end == End::target});
}

void run(const Topology& topology, End end, Spmm spmm, const Tensor& neighbor_scales) {
  Context& context = topology.context();
  const Adjacency& side = topology.by(end);
  const HaloSpmm& passes = side.passes();
  validate(spmm, passes.plan().rows(), passes.own_columns());
  const SpmmPlan& plan = spmm.weights != nullptr ? passes : side.plan(spmm.reduce);
  if (neighbor_scales) {
    spmm.weights = side.factors(plan, false, neighbor_scales).data<float>();
    spmm.scales.columns = neighbor_scales.data<float>();
  }
  const SparseSize size{passes.plan().rows(), passes.own_columns(), side.entries(),
                        spmm.weights != nullptr};
  const Index width = spmm.input.columns;
  const Span span(context, {"aggregate", spmm_cost(size, {width, spmm.input.dtype}), width});
  // A GPU reads rows of odd widths at half the speed, so two copies pay if each row is read often.
  const bool pays =
      context.on_gpu() && width > 2 &&
      size.entries >= std::max(4 * EdgeList::least_large, 8 * (size.rows + size.columns));
  const bool pads = !spmm.input.aligned && (pays || passes.has_passes());
  pads ? run_padded(context, plan, spmm) : run_as_it_lies(context, plan, spmm);
}

}  // namespace vicinal
