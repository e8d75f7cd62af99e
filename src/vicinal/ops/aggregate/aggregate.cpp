#include "vicinal/ops/aggregate/aggregate.hpp"

#include <algorithm>
#include <array>
#include <optional>

#include "vicinal/core/error.hpp"
#include "vicinal/core/trace.hpp"
#include "vicinal/io/choices.hpp"
#include "vicinal/ops/aggregate/cost_model.hpp"
#include "vicinal/ops/aggregate/dense_gather.hpp"
#include "vicinal/ops/aggregate/direct.hpp"
#include "vicinal/ops/aggregate/extreme_gradient.hpp"
#include "vicinal/ops/aggregate/gather_cost.hpp"
#include "vicinal/ops/aggregate/halo_gather.hpp"
#include "vicinal/ops/aggregate/normalization.hpp"

namespace vicinal {

namespace {

constexpr std::array<std::string_view, 5> reduce_names{"sum", "mean", "max", "min", "gcn"};

struct PlannedEdges {
  std::shared_ptr<const Gatherer> plan;
  ShareEdges gathered;  ///< all but those in dense blocks
  bool has_blocks = false;
};

PlannedEdges plan_edges(Context& context, const ShareEdges& edges,
                        const AggregateOptions& options) {
  validate(options.tuning);
  if (edges.halo) {
    const Tuning tuning = choose_exchange(describe_exchange(edges, options.width), options.tuning);
    if (tuning.strategy == Strategy::direct) {
      return {std::make_shared<const DirectPlan>(edges, tuning), edges};
    }
    return {std::make_shared<const HaloGather>(context, edges, tuning, options.omit), edges};
  }
  if (is_linear(options.reduce)) {
    if (const auto blocks = plan_dense_blocks(context, edges.matrix, options.tuning)) {
      return {std::make_shared<const DenseGather>(context, *blocks, options.tuning),
              {blocks->rest, nullptr},
              true};
    }
  }
  return {std::make_shared<const GatherPlan>(context, edges.matrix, options.tuning), edges};
}

Tensor self_factors(Index nodes, const AggregateOptions& options) {
  if (options.self_weight == 0) return {};
  if (options.reduce != Reduce::sum && options.reduce != Reduce::mean) {
    throw InputError("aggregate: a node's own row can be added to a sum or a mean only");
  }
  return Tensor::of(std::vector(nodes, options.self_weight));
}

}  // namespace

Reduce parse_reduce(std::string_view name) {
  return parse_choice<Reduce>("--reduce", name, reduce_names);
}

std::string_view name_of(Reduce reduce) {
  return name_of_choice(reduce, reduce_names);
}

AggregatePlan::AggregatePlan(const GraphShare& graph, const AggregateOptions& options)
    : communicator_(graph.shared_communicator()),
      reduce_(options.reduce),
      nodes_(graph.nodes()),
      columns_(graph.incoming().matrix.columns),
      edges_(graph.incoming().matrix.entries()),
      is_whole_(options.omit == Omit::nothing) {
  Context& context = graph.context();
  std::optional<GcnNorm> norm;
  self_scale_ = context.to_device(self_factors(nodes_, options));
  if (reduce_ == Reduce::gcn) {
    self_scale_ = context.to_device(norm.emplace(graph, options.adds_self_loops).self_factors());
  }
  const Tensor inverses = reduce_ == Reduce::mean ? inverse_degrees(graph) : Tensor();
  row_scale_ = context.to_device(inverses);
  const auto side_of = [&](const PlannedEdges& edges) -> Side {
    if (!norm) return {edges.plan, context.to_device(edges.gathered.matrix.values)};
    const Tensor roots = edges.has_blocks ? context.to_device(norm->inverse_roots()) : Tensor();
    return {edges.plan, context.to_device(norm->edge_factors(edges.gathered)), roots, roots};
  };

  const PlannedEdges in = plan_edges(context, graph.incoming(), options);
  dense_edges_ = edges_ - in.gathered.matrix.entries();
  incoming_ = side_of(in);
  if (!options.backward) return;

  const PlannedEdges out = graph.symmetric() ? in : plan_edges(context, graph.outgoing(), options);
  if (reduce_ == Reduce::mean) {
    outgoing_ = {
        out.plan, context.to_device(scale_columns(out.gathered, inverses)), {}, row_scale_};
  } else {
    outgoing_ = graph.symmetric() ? incoming_ : side_of(out);
  }
}

Cost AggregatePlan::cost(Index width, DType dtype) const {
  return gather_cost({nodes_, columns_, edges_, static_cast<bool>(incoming_.factors)},
                     {width, dtype});
}

Cost AggregatePlan::gradient_cost(Index width, DType dtype) const {
  const Cost once =
      gather_cost({nodes_, columns_, edges_, static_cast<bool>(outgoing_.factors)}, {width, dtype});
  return is_linear(reduce_) ? once : both_ways(once);
}

const AggregatePlan::Side& AggregatePlan::outgoing() const {
  if (!outgoing_.plan) {
    throw InputError("aggregate: this plan has no gradient; make it with `backward` set");
  }
  return outgoing_;
}

Index AggregatePlan::forward_workspace_bytes(Index width, DType dtype) const {
  return incoming_.plan->workspace_bytes({width, dtype});
}

Index AggregatePlan::backward_workspace_bytes(Index width, DType dtype) const {
  if (is_linear(reduce_)) return outgoing().plan->workspace_bytes({width, dtype});
  return extreme_gradient_bytes({*incoming_.plan, *outgoing().plan}, nodes_, {width, dtype});
}

Gather AggregatePlan::gather(const Side& side, ConstAnyMatrix input, AnyMatrix output,
                             const Epilogue& epilogue) const {
  return {.weights = side.factors.data<float>(),
          .input = input,
          .self_scale = self_scale_.data<float>(),
          .self = self_scale_ ? input : ConstAnyMatrix(),
          .epilogue = epilogue,
          .output = output,
          .scales = {side.row_factors.data<float>(), side.column_factors.data<float>()}};
}

void AggregatePlan::forward(const Aggregate& op, const Storage& workspace) const {
  const Index width = op.input.columns;
  const Span span(communicator_->context(),
                  is_whole_ ? SpanLabel{"aggregate", cost(width, op.input.dtype), width}
                            : SpanLabel{"part of an aggregate", {}, width});
  Gather messages = gather(incoming_, op.input, op.output, op.epilogue);
  messages.fold = is_linear(reduce_) ? Fold::sum : Fold::extreme;
  messages.sign = reduce_ == Reduce::min ? -1 : 1;
  messages.row_scale = row_scale_.data<float>();
  incoming_.plan->run(messages, workspace);
}

void AggregatePlan::backward(const AggregateGradient& op, const Storage& workspace) const {
  const Side& out = outgoing();
  const Index width = op.output_gradient.columns;
  const Span span(communicator_->context(),
                  {"aggregate gradient", gradient_cost(width, op.output_gradient.dtype), width});
  if (is_linear(reduce_)) {
    return out.plan->run(gather(out, op.output_gradient, op.input_gradient, op.epilogue),
                         workspace);
  }
  run(communicator_->context(), GatherSides{*incoming_.plan, *out.plan},
      {incoming_.factors.data<float>(), out.factors.data<float>(), op.input, op.output,
       op.output_gradient, op.input_gradient, op.epilogue},
      workspace);
}

}  // namespace vicinal
