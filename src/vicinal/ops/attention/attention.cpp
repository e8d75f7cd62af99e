#include "vicinal/ops/attention/attention.hpp"

#include <algorithm>
#include <vector>

#include <fmt/format.h>

#include "vicinal/core/error.hpp"
#include "vicinal/core/trace.hpp"
#include "vicinal/ops/aggregate/normalization.hpp"
#include "vicinal/ops/attention/repeats.hpp"
#include "vicinal/ops/attention/sweep.hpp"
#include "vicinal/ops/operands.hpp"
#include "vicinal/ops/pointwise/pointwise.hpp"
#include "vicinal/ops/reduce/along_rows.hpp"

namespace vicinal {
namespace {

constexpr Index fact_words = sizeof(TargetFacts) / sizeof(float);

// What a sweep gathers travels between ranks as one row, in which each part starts on 16 bytes.

Index packed_words(Index columns, DType dtype = DType::float32) {
  return round_up(words_for(columns, dtype), 4);
}

Index source_words(AttentionSize size) {
  return packed_words(size.width, size.dtype) +
         (reads_scalars(size.scoring) ? packed_words(size.heads) : 0);
}

Index target_words(AttentionSize size) {
  return (reads_queries(size.scoring) ? 2 : 1) * packed_words(size.width, size.dtype) +
         fact_words * size.heads;
}

/// Calls `body` with each matrix that the sweep gathers, and its place in the packed rows.
template <class Words, class Body>
void each_gathered(Sweep& sweep, MatrixView<Words> packed, const Body& body) {
  using Place = std::conditional_t<std::is_const_v<Words>, ConstAnyMatrix, AnyMatrix>;
  const auto next = [&](ConstAnyMatrix& matrix) {
    if (matrix.columns == 0) return;
    const Place place = Place::in_words(packed, matrix.columns, matrix.dtype);
    packed.data += packed_words(matrix.columns, matrix.dtype);
    body(matrix, place);
  };
  if (sweep.kind == SweepKind::to_sources) {
    for (ConstAnyMatrix* matrix : {&sweep.gradient, &sweep.queries, &sweep.facts}) next(*matrix);
  } else {
    for (ConstAnyMatrix* matrix : {&sweep.values, &sweep.source_scalars}) next(*matrix);
  }
}

template <class Operands>
void require_operands(const Operands& operands, const AttentionPlan& plan, AttentionSize size) {
  const auto require = [&](const char* name, ConstAnyMatrix matrix, bool is_read, Index rows,
                           Index columns, DType dtype) {
    require_shape("attention", name, matrix, is_read ? rows : 0, is_read ? columns : 0);
    if (is_read && matrix.dtype != dtype) {
      throw InputError(fmt::format("attention: the {} must be {}", name, name_of(dtype)));
    }
  };
  const bool scalars = reads_scalars(size.scoring);
  require("matrix of values", operands.values, true, plan.sources(), size.width, size.dtype);
  require("matrix of queries", operands.queries, reads_queries(size.scoring), plan.nodes(),
          size.width, size.dtype);
  require("matrix of source scalars", operands.source_scalars, scalars, plan.sources(), size.heads,
          DType::float32);
  require("matrix of target scalars", operands.target_scalars, scalars, plan.nodes(), size.heads,
          DType::float32);
  require("vector", operands.vector, !scalars, 1, size.width, DType::float32);
}

/// Checks the op, and gives its forward sweep.
Sweep sweep_of(const Attention& op, const AttentionPlan& plan) {
  const Index nodes = plan.nodes();
  const AttentionSize size = size_of(op);
  if (size.heads < 1 || size.width < 1 || size.width % size.heads != 0) {
    throw InputError(
        fmt::format("attention: {} columns cannot be dealt to {} heads", size.width, size.heads));
  }
  require_operands(op.inputs, plan, size);
  require_shape("attention", "output", op.output, nodes, size.width);
  require_shape("attention", "matrix of log-sums", op.log_sums, nodes, size.heads);
  validate("attention", {.dropout = op.form.dropout}, op.output);
  return {.kind = SweepKind::forward,
          .form = op.form,
          .span = size.width / size.heads,
          .vector = op.inputs.vector,
          .values = op.inputs.values,
          .source_scalars = op.inputs.source_scalars,
          .queries = op.inputs.queries,
          .facts = op.inputs.target_scalars,
          .first = op.output,
          .second = op.log_sums};
}

void run_pass(Context& context, const Sweep& sweep, const Walk& walk) {
  if (walk.chunk_count == 0) return;
  if constexpr (cuda_built) {
    if (context.on_gpu()) return cuda::run(context, sweep, walk);
  }
  cpu::run(context, sweep, walk);
}

void find_facts(Context& context, const FindFacts& op) {
  if (op.facts.rows == 0) return;
  if constexpr (cuda_built) {
    if (context.on_gpu()) return cuda::run(context, op);
  }
  const Index heads = op.log_sums.columns;
  cpu::sum_along_rows(context, op, {op.facts.rows, heads, op.products.input.columns / heads});
}

}  // namespace

AttentionPlan::Side AttentionPlan::plan_side(const GraphShare& graph, ShareEdges edges,
                                             const AttentionOptions& options) {
  Context& context = graph.context();
  if (options.adds_self_loops) edges.matrix = with_one_self_loop(edges.matrix);
  const Tuning tuning = choose_halo_exchange("attention", edges, options.width, options.tuning);
  return {std::make_shared<const HaloGather>(context, edges, tuning),
          context.to_device(number_repeats(edges.matrix)),
          context.to_device(edges.halo ? edges.halo->extend(graph.ids()) : graph.ids())};
}

AttentionPlan::AttentionPlan(const GraphShare& graph, const AttentionOptions& options)
    : communicator_(graph.shared_communicator()),
      incoming_(plan_side(graph, graph.incoming(), options)) {
  if (!options.backward) return;
  outgoing_ = graph.symmetric() ? incoming_ : plan_side(graph, graph.outgoing(), options);
}

const AttentionPlan::Side& AttentionPlan::outgoing() const {
  if (outgoing_.passes) return outgoing_;
  throw InputError("attention: this plan has no gradient; make it with `backward` set");
}

Cost AttentionPlan::cost(AttentionSize size) const {
  const Index edges = incoming_.passes->plan().entries();
  return {.flops = edges * ((reads_queries(size.scoring) ? 5 : 3) * size.width + 8 * size.heads),
          .bytes = 4 * (edges + nodes() * (source_words(size) + target_words(size))),
          .reread_bytes = 4 * std::max<Index>(edges - sources(), 0) * source_words(size)};
}

// One sweep gathers the sources again, and another the targets.
Cost AttentionPlan::gradient_cost(AttentionSize size) const {
  const Cost sweep = cost(size);
  const Index repeats = std::max<Index>(incoming_.passes->plan().entries() - nodes(), 0);
  return {.flops = 3 * sweep.flops,
          .bytes = 2 * sweep.bytes,
          .reread_bytes = sweep.reread_bytes + 4 * repeats * target_words(size)};
}

// A sweep's workspace holds the walk's results, and with a halo the packed rows and the halo.
Index AttentionPlan::sweep_bytes(const Side& side, Index width, Index gathered_words) {
  const HaloGather& passes = *side.passes;
  return passes.plan().walk_bytes(2 * scratch_stride(width), true) +
         (passes.has_passes() ? scratch_bytes(passes.plan().rows(), gathered_words) : 0) +
         passes.exchange_bytes(gathered_words);
}

Index AttentionPlan::forward_workspace_bytes(AttentionSize size) const {
  return sweep_bytes(incoming_, size.width, source_words(size));
}

Index AttentionPlan::backward_workspace_bytes(AttentionSize size) const {
  const Index vector_terms = reads_scalars(size.scoring) ? 0 : scratch_bytes(nodes(), size.width);
  return scratch_bytes(nodes(), fact_words * size.heads) + vector_terms +
         std::max({forward_workspace_bytes(size),
                   sweep_bytes(outgoing(), size.width, target_words(size)),
                   column_sum_workspace_bytes(nodes(), size.width)});
}

void AttentionPlan::run(const Side& side, Sweep sweep, const Storage& workspace) const {
  Context& context = communicator_->context();
  const GatherPlan& plan = side.passes->plan();
  const Index kept = 2 * sweep.second_offset();
  sweep.ids = side.ids.data<NodeId>();
  if (sweep.form.dropout.rate > 0) sweep.repeats = side.repeats.data<std::int32_t>();
  if (!side.passes->has_passes()) return run_pass(context, sweep, plan.walk(0, workspace, kept));

  const AttentionSize size{sweep.form.scoring, sweep.form.heads, sweep.width(), sweep.values.dtype};
  const Index words = sweep.kind == SweepKind::to_sources ? target_words(size) : source_words(size);
  const Storage rest = workspace.from(plan.walk_bytes(kept, true));
  const Matrix packed = scratch_matrix(rest, nodes(), words);
  each_gathered(sweep, packed, [&](ConstAnyMatrix matrix, AnyMatrix place) {
    vicinal::run(context, Pointwise{.input = matrix, .output = place});
  });
  side.passes->each_pass(
      packed, rest.from(scratch_bytes(nodes(), words)), [&](Index pass, ConstAnyMatrix rows) {
        Sweep part = sweep;
        each_gathered(part, plan.addressed(pass, rows).words(),
                      [](ConstAnyMatrix& matrix, ConstAnyMatrix place) { matrix = place; });
        run_pass(context, part, plan.walk(pass, workspace, kept));
      });
}

void AttentionPlan::forward(const Attention& op, const Storage& workspace) const {
  const Sweep sweep = sweep_of(op, *this);
  require_workspace("attention", communicator_->context(), workspace,
                    forward_workspace_bytes(size_of(op)));
  const Span span(communicator_->context(), {"attention", cost(size_of(op)), op.output.columns});
  run(incoming_, sweep, workspace);
}

void AttentionPlan::backward(const AttentionGradient& op, const Storage& workspace) const {
  Context& context = communicator_->context();
  Sweep sweep = sweep_of(op.forward, *this);
  const AttentionSize size = size_of(op.forward);
  require_operands(op.gradients, *this, size);
  require_shape("attention", "output's gradient", op.output_gradient, nodes(), size.width);
  if (op.output_gradient.dtype != size.dtype) {
    throw InputError("attention: the output's gradient must be of the values' type");
  }
  require_workspace("attention", context, workspace, backward_workspace_bytes(size));

  const Span span(context, {"attention gradient", gradient_cost(size), size.width});
  const Matrix facts = scratch_matrix(workspace, nodes(), fact_words * size.heads);
  Storage rest = workspace.from(scratch_bytes(nodes(), facts.columns));
  find_facts(context, {{op.output_gradient, op.forward.output},
                       op.forward.inputs.target_scalars,
                       op.forward.log_sums,
                       facts});
  sweep.facts = facts;
  sweep.gradient = op.output_gradient;

  sweep.kind = SweepKind::to_targets;
  sweep.first = op.gradients.queries;
  if (reads_scalars(size.scoring)) {
    sweep.second = op.gradients.target_scalars;
    run(incoming_, sweep, rest);
  } else {
    sweep.second = scratch_matrix(rest, nodes(), size.width);
    rest = rest.from(scratch_bytes(nodes(), size.width));
    run(incoming_, sweep, rest);
    vicinal::run(context, ColumnSum{{sweep.second}, op.gradients.vector.data}, rest);
  }

  sweep.kind = SweepKind::to_sources;
  sweep.first = op.gradients.values;
  sweep.second = op.gradients.source_scalars;
  run(outgoing(), sweep, rest);
}

}  // namespace vicinal
