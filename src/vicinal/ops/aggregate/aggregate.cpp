#include "vicinal/ops/aggregate/aggregate.hpp"

#include <algorithm>
#include <optional>

#include <fmt/core.h>

#include "vicinal/core/error.hpp"
#include "vicinal/ops/aggregate/normalization.hpp"
#include "vicinal/ops/operands.hpp"

namespace vicinal {

Reduce parse_reduce(std::string_view name) {
  if (name == "sum") return Reduce::sum;
  if (name == "mean") return Reduce::mean;
  if (name == "max") return Reduce::max;
  if (name == "min") return Reduce::min;
  if (name == "gcn") return Reduce::gcn;
  throw InputError(
      fmt::format("there is no reduction '{}'; choose sum, mean, max, min or gcn", name));
}

AggregatePlan::AggregatePlan(Context& context, const Graph& graph, const AggregateOptions& options)
    : reduce_(options.reduce) {
  std::optional<GcnNorm> norm;
  if (reduce_ == Reduce::gcn) self_scale_ = context.to_device(norm.emplace(graph).self_factors());
  const Tensor inverses = reduce_ == Reduce::mean ? inverse_degrees(graph) : Tensor();
  row_scale_ = context.to_device(inverses);
  const auto plan = [&](const Csr& edges) {
    return std::make_shared<const GatherPlan>(context, edges, options.tuning);
  };

  const Csr& in = graph.incoming();
  incoming_ = {plan(in), context.to_device(norm ? norm->edge_factors(in) : in.values)};
  if (!options.backward) return;

  const Csr out = graph.outgoing();
  outgoing_.plan = graph.symmetric() ? incoming_.plan : plan(out);
  if (reduce_ == Reduce::mean) {
    outgoing_.factors = context.to_device(scale_columns(out, inverses));
  } else if (graph.symmetric()) {
    outgoing_.factors = incoming_.factors;
  } else {
    outgoing_.factors = context.to_device(norm ? norm->edge_factors(out) : out.values);
  }
}

Cost AggregatePlan::cost(Index width) const {
  const Index edges = incoming_.plan->entries();
  const Index per_edge = incoming_.factors ? 2 : 1;
  return {.flops = per_edge * edges * width,
          .bytes = 4 * (per_edge * edges + 2 * nodes() * width) + nodes() * Index{sizeof(Chunk)}};
}

const AggregatePlan::Side& AggregatePlan::outgoing() const {
  if (!outgoing_.plan) {
    throw InputError("aggregate: this plan has no gradient; make it with `backward` set");
  }
  return outgoing_;
}

Index AggregatePlan::share_bytes(Index width) const {
  return nodes() * scratch_stride(width) * Index{sizeof(float)};
}

Index AggregatePlan::forward_workspace_bytes(Index width) const {
  return incoming_.plan->workspace_bytes(width);
}

Index AggregatePlan::backward_workspace_bytes(Index width) const {
  const Index partials = outgoing().plan->workspace_bytes(width);
  if (is_linear(reduce_)) return partials;
  return share_bytes(width) + std::max(partials, forward_workspace_bytes(width));
}

Gather AggregatePlan::gather(const Side& side, ConstMatrix input, Matrix output,
                             const Epilogue& epilogue) const {
  return {.weights = side.factors.data<float>(),
          .input = input,
          .self_scale = self_scale_.data<float>(),
          .self = self_scale_ ? input : ConstMatrix(),
          .epilogue = epilogue,
          .output = output};
}

void AggregatePlan::forward(const Aggregate& op, const Storage& workspace) const {
  Gather messages = gather(incoming_, op.input, op.output, op.epilogue);
  messages.fold = is_linear(reduce_) ? Fold::sum : Fold::extreme;
  messages.sign = reduce_ == Reduce::min ? -1 : 1;
  messages.row_scale = row_scale_.data<float>();
  incoming_.plan->run(messages, workspace);
}

void AggregatePlan::backward(const AggregateGradient& op, const Storage& workspace) const {
  Gather gradients = gather(outgoing(), op.output_gradient, op.input_gradient, op.epilogue);
  if (is_linear(reduce_)) return outgoing_.plan->run(gradients, workspace);

  const Index width = op.output_gradient.columns;
  require_shape("aggregate", "forward input", op.input, nodes(), width);
  require_shape("aggregate", "forward output", op.output, nodes(), width);
  if (workspace.bytes < backward_workspace_bytes(width)) {
    throw InputError("aggregate: the workspace is smaller than backward_workspace_bytes");
  }
  const Matrix shares{reinterpret_cast<float*>(workspace.data.get()), nodes(), width,
                      scratch_stride(width)};
  const Storage partials = workspace.from(share_bytes(width));

  Gather ties = gather(incoming_, op.input, shares, {});
  ties.fold = Fold::count_ties;
  ties.own = op.output;
  ties.self = op.output_gradient;
  incoming_.plan->run(ties, partials);

  gradients.fold = Fold::route_gradient;
  gradients.input = shares;
  gradients.beside = op.output;
  gradients.own = op.input;
  outgoing_.plan->run(gradients, partials);
}

}  // namespace vicinal
