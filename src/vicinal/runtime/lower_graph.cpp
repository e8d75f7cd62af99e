// SpMMs and regions.
#include <algorithm>

#include "vicinal/core/error.hpp"
#include "vicinal/ir/segments.hpp"
#include "vicinal/kernels/region/kernel.hpp"
#include "vicinal/kernels/spmm/cost.hpp"
#include "vicinal/kernels/topology/kernels.hpp"
#include "vicinal/runtime/lower.hpp"

namespace vicinal {
namespace {

void require_edge_rows(const Tensor& tensor, const Topology& topology, End end) {
  if (tensor.rows() >= topology.edge_id_count(end)) return;
  throw InputError("a value on edges lacks a row for some of them");
}

/// The topology keeps the plan alive.
Work work_of(const std::shared_ptr<const Topology>& topology, const SpmmPlan& plan, Spmm spmm,
             const Operands& at, const std::optional<Reorder>& weighing) {
  CrossEntropy loss = at.loss;
  if (loss && topology->context().on_gpu() && topology->communicator().size() == 1 &&
      spmm.could_take_loss()) {
    std::swap(spmm.loss, loss);
  }
  return [topology, &plan, spmm, loss, weighing, workspace = at.workspace] {
    if (weighing) run(topology->context(), *weighing);
    plan.run(spmm, workspace);
    if (loss) run(topology->context(), loss);
  };
}

struct EntryWeights {
  const float* values;
  std::optional<Reorder> each_run = {};
};

/// A sample's change in each run, so they are worked out then, in `room`, which only they have.
EntryWeights entry_weights(const Adjacency& side, const SpmmPlan& plan, bool is_weighted,
                           const Tensor& scales, const Storage& room) {
  if (!room.data) return {side.factors(plan, is_weighted, scales).data<float>()};
  auto* values = reinterpret_cast<float*>(room.data.get());
  return {values, Reorder{side.entries(), Integers::of(plan.indices()), scales.data<float>(),
                          values, side.factors(plan, is_weighted, {}).data<float>()}};
}

/// What each row adds to its total.
ConstAnyMatrix own_rows(const ir::SpmmFactors& factors, const Operands& at, bool adds_loops) {
  if (factors.addend) return at.input(factors.of_row ? 2 : 1);
  return factors.self != 0 || adds_loops ? at.input(0) : AnyMatrix();
}

Op spmm_op(const ir::Step& step, const ir::Spmm& primitive, Bindings& bindings) {
  const ir::SpmmFactors& factors = primitive.factors;
  const Reduction reduction = primitive.join == ir::Join::sum ? Reduction::sum : Reduction::extreme;
  const std::shared_ptr<const Topology> whole = bindings.topology(primitive.graph);
  const bool adds_loops = whole->before_loops() && reduction == Reduction::sum && !factors.of_edge;
  const std::shared_ptr<const Topology> topology = adds_loops ? whole->before_loops() : whole;
  const Adjacency& side = topology->by(primitive.end);
  const SpmmPlan& plan = factors.of_edge ? side.passes() : side.plan(reduction);
  const RowSize size{step.inputs[0].width(), step.inputs[0].dtype()};
  const bool has_values = factors.of_edge || factors.of_neighbor || factors.is_weighted;
  const SparseSize matrix{bindings.counts()[step.outputs[0].rows()],
                          bindings.counts()[step.inputs[0].rows()], side.entries(), has_values};
  const bool weighs_anew = factors.of_neighbor && topology->padded();
  const Index own_bytes = round_up(plan.workspace_bytes(size), 256);
  // These are as large as the graph, so they take their memory before the arena's is chosen.
  if (factors.of_neighbor && !weighs_anew && bindings.has(storage_of(factors.of_neighbor))) {
    side.factors(plan, factors.is_weighted, bindings.tensor(storage_of(factors.of_neighbor)));
  }
  Op op{.name = primitive.name(),
        .cost = spmm_cost(matrix, size),
        .workspace_bytes = own_bytes + (weighs_anew ? side.entries() * Index{sizeof(float)} : 0),
        .communicates = topology->communicator().size() > 1};
  op.exchanges = op.communicates;
  op.plan = [=, &side, &plan,
             sign = primitive.join == ir::Join::min ? -1.0F : 1.0F](const Operands& at) {
    const Tensor scales = factors.of_neighbor ? at.inputs.back() : Tensor();
    const Storage room = weighs_anew ? at.workspace.from(own_bytes) : Storage();
    const EntryWeights weights = factors.of_edge
                                     ? EntryWeights{at.inputs.back().data<float>()}
                                     : entry_weights(side, plan, factors.is_weighted, scales, room);
    const Spmm spmm{.reduce = reduction,
                    .sign = sign,
                    .weights = weights.values,
                    .input = at.input(0),
                    .row_scale = factors.of_row ? at.inputs[1].data<float>() : nullptr,
                    .self_weight = factors.addend ? 1 : factors.self,
                    .loops = adds_loops ? whole->added_loops().data<float>() : nullptr,
                    .self = own_rows(factors, at, adds_loops),
                    .epilogue = at.epilogue,
                    .output = at.output(),
                    .scales = {.columns = scales.data<float>()}};
    return work_of(whole, plan, spmm, at, weights.each_run);
  };
  return op;
}

Op reorder_op(const ir::InEntryOrder& primitive, Bindings& bindings) {
  const std::shared_ptr<const Topology> topology = bindings.topology(primitive.graph);
  const Index entries = topology->by(primitive.end).entries();
  return {.name = primitive.name(),
          .cost = {.bytes = 16 * entries},
          .plan = [=, end = primitive.end](const Operands& at) -> Work {
            require_edge_rows(at.inputs[0], *topology, end);
            if (!at.inputs[0].is_contiguous()) {
              throw InputError("scalars on edges must be contiguous");
            }
            const Tensor ids = topology->edge_ids(end);
            if (!ids) {
              return [=] {
                topology->context().queue_copy(at.outputs[0], at.inputs[0].slice(0, 0, entries));
              };
            }
            const Reorder reorder{entries, Integers::of(ids), at.inputs[0].data<float>(),
                                  at.outputs[0].data<float>()};
            return [topology, reorder] { run(topology->context(), reorder); };
          }};
}

Op degree_op(const ir::Degree& primitive, Bindings& bindings) {
  if (primitive.is_of_larger) {
    throw InputError("a program was bound without the whole graph's degrees");
  }
  const std::shared_ptr<const Topology> topology = bindings.topology(primitive.graph);
  return {.name = primitive.name(),
          .plan = [=, is_weighted = primitive.is_weighted](const Operands& at) {
            return [=, degrees = topology->degrees(is_weighted)] {
              topology->context().copy(at.outputs[0], degrees);
            };
          }};
}

Cost region_cost(const ir::Step& step, const ir::Region& region, const ir::RowCounts& counts,
                 Index items) {
  const auto floats = [&](ir::Extent extent) {
    return extent == ir::Extent::column ? region.width()
           : extent == ir::Extent::head ? region.heads
                                        : 1;
  };
  Cost cost{.bytes = region.is_on_edges ? items * Index{sizeof(NodeId)} : 0};
  for (std::size_t place = 0; const ir::Instruction& each : region.code) {
    if (each.code > ir::Code::rank) cost.flops += items * floats(region.extents[place]);
    if (each.code == ir::Code::sum_channels) cost.flops += items * region.width();
    if (each.code == ir::Code::project) {
      cost.flops += 2 * items * region.width() * step.inputs[each.bits].width();
    }
    ++place;
  }
  for (const ir::Region::Sink& sink : region.sinks) {
    const Index terms = sink.kind == ir::SinkKind::outer ? 2 * step.inputs[sink.other].width()
                                                         : ir::floats_of(sink.kind);
    cost.flops += items * terms * floats(sink.extent);
  }
  for (std::size_t k = 0; const ir::Value input : step.inputs) {
    const Index rows = counts[input.rows()];
    const Index row_bytes = input.width() * size_of(input.dtype());
    cost.bytes += rows * row_bytes;
    if (region.operands[k++].at == ir::At::neighbor) {
      cost.reread_bytes += std::max<Index>(items - rows, 0) * row_bytes;
    }
  }
  for (const ir::Value output : step.outputs) {
    cost.bytes += counts[output.rows()] * output.width() * size_of(output.dtype());
  }
  return cost;
}

/// With the graph's own weights, which are no value's, and a check of the other rows on edges.
std::vector<Tensor> edge_operands(const ir::Region& region, const RegionDomain& domain,
                                  Operands at) {
  const Adjacency& side = domain.topology->by(domain.end);
  for (std::size_t k = 0; const ir::Region::Operand& operand : region.operands) {
    Tensor& input = at.inputs[k++];
    if (operand.at == ir::At::edge) require_edge_rows(input, *domain.topology, domain.end);
    if (operand.at == ir::At::entry) {
      input = side.factors(side.passes(), true, {}).reshape({side.entries(), 1});
    }
  }
  for (std::size_t k = 0; const ir::Region::Sink& sink : region.sinks) {
    if (sink.kind == ir::SinkKind::store) {
      require_edge_rows(at.outputs[k], *domain.topology, domain.end);
    }
    k += std::max(ir::floats_of(sink.kind), 1);
  }
  return at.inputs;
}

Op region_op(const ir::Step& step, const ir::Fused& fused, Bindings& bindings) {
  const ir::Region& region = fused.region;
  RegionDomain domain{.end = fused.end};
  if (region.is_on_edges) {
    domain.topology = bindings.topology(fused.graph);
    // These too are as large as the graph.
    if (region.reads(ir::At::edge)) domain.topology->edge_ids(fused.end);
    if (region.is_outer()) domain.features = step.outputs[0].rows().count;
  } else {
    domain.rows = bindings.counts()[step.outputs[0].rows()];
    domain.ids = bindings.ids(step.outputs[0].rows());
  }
  const std::shared_ptr<const RegionKernel> kernel = bindings.kernel(step);
  const Index items = domain.topology ? domain.topology->by(fused.end).entries() : domain.rows;
  const bool is_spread = domain.topology && domain.topology->communicator().size() > 1;
  return {.name = fused.name(),
          .cost = region_cost(step, region, bindings.counts(), items),
          .workspace_bytes = kernel->workspace_bytes(domain),
          .communicates = is_spread,
          .exchanges = is_spread,
          .plan = [=, &region, counter = bindings.step()](const Operands& at) {
            return kernel->plan(domain,
                                {domain.topology ? edge_operands(region, domain, at) : at.inputs,
                                 at.outputs, counter},
                                at.workspace);
          }};
}

}  // namespace

std::optional<Op> lower_graph(const ir::Step& step, Bindings& bindings) {
  if (const auto* fused = step.as<ir::Fused>()) return region_op(step, *fused, bindings);
  if (const auto* spmm = step.as<ir::Spmm>()) return spmm_op(step, *spmm, bindings);
  if (const auto* order = step.as<ir::InEntryOrder>()) return reorder_op(*order, bindings);
  if (const auto* degree = step.as<ir::Degree>()) return degree_op(*degree, bindings);
  return std::nullopt;
}

}  // namespace vicinal
