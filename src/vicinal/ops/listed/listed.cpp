#include "vicinal/ops/listed/listed.hpp"

#include <utility>

#include "vicinal/core/error.hpp"
#include "vicinal/core/trace.hpp"
#include "vicinal/ops/aggregate/gather_cost.hpp"
#include "vicinal/ops/attention/repeats.hpp"
#include "vicinal/ops/listed/fingerprint.hpp"
#include "vicinal/ops/listed/kernels.hpp"
#include "vicinal/ops/operands.hpp"
#include "vicinal/ops/pointwise/pointwise.hpp"

namespace vicinal {
namespace {

Storage workspace_of(Context& context, Index bytes) {
  return bytes > 0 ? context.allocate(bytes) : Storage();
}

void require_transposes(const ListedSides& sides) {
  const auto& [in, out] = sides;
  if (in.rows() != out.columns() || in.columns() != out.rows() || in.entries() != out.entries()) {
    throw InputError("the two plans are not each other's transpose");
  }
}

AttentionPlan attention_on(const ListedPlan& incoming, const ListedPlan* outgoing,
                           const AttentionForm& form) {
  const bool reads_repeats = form.dropout.rate > 0 && incoming.repeats();
  const auto side_of = [&](const ListedPlan& plan) {
    return AttentionPlan::Side{plan.passes(), reads_repeats ? plan.repeats() : Tensor()};
  };
  return {std::make_shared<Communicator>(incoming.context()), side_of(incoming),
          outgoing == nullptr ? AttentionPlan::Side() : side_of(*outgoing)};
}

Tensor repeats_of(Context& context, const SortedEdges& edges) {
  if constexpr (cuda_built) {
    if (context.on_gpu()) return cuda::number_repeats(context, edges);
  }
  const ScheduledMatrix& matrix = edges.matrix;
  return number_repeats({matrix.rows, matrix.columns, edges.offsets, matrix.indices});
}

Cost cost_on(const ListedPlan& plan, ConstAnyMatrix rows, bool has_values) {
  return gather_cost({plan.rows(), plan.columns(), plan.entries(), has_values},
                     {rows.columns, rows.dtype});
}

}  // namespace

ListedPlan::ListedPlan(Context& context, SortedEdges edges)
    : context_(&context),
      edges_(std::move(edges)),
      passes_(std::make_shared<const HaloGather>(context, edges_.matrix)) {}

ListedPlan ListedPlan::tuned() const {
  if (is_tuned_) return *this;
  const auto on_host = [&](const Tensor& array) {
    return context_->on_gpu() ? context_->download(array) : array;
  };
  SortedEdges edges = edges_;
  ScheduledMatrix& matrix = edges.matrix;
  const Csr pattern{rows(), columns(), on_host(edges.offsets), on_host(matrix.indices)};
  std::vector<NodeId> order;
  if (rows() == columns()) {
    order = choose_order(*context_, pattern, matrix.indices, VisitOrder::automatic);
  }
  const Schedule schedule = make_schedule(
      pattern, order, {matrix.tuning.chunk_length, matrix.tuning.sort_window, {0, columns()}});
  matrix.chunks = context_->to_device(Tensor::of_records(schedule.chunks));
  matrix.split_rows = context_->to_device(Tensor::of_records(schedule.split_rows));
  ListedPlan plan(*context_, std::move(edges));
  plan.repeats_ = repeats_;
  plan.is_tuned_ = true;
  return plan;
}

ListedPlan ListedPlan::transposed() const {
  SortedEdges other = transpose(*context_, edges_);
  const auto same = [&](const Tensor& a, const Tensor& b) {
    return fingerprint(*context_, a) == fingerprint(*context_, b);
  };
  if (!is_tuned_ || rows() != columns() || !same(edges_.offsets, other.offsets) ||
      !same(edges_.matrix.indices, other.matrix.indices)) {
    return {*context_, std::move(other)};
  }
  ListedPlan plan = *this;
  plan.edges_.numbers = other.numbers;
  return plan;
}

const Tensor& ListedPlan::repeats() const {
  const std::scoped_lock lock(repeats_->mutex);
  std::optional<Tensor>& numbers = repeats_->numbers;
  return numbers ? *numbers : numbers.emplace(repeats_of(*context_, edges_));
}

void ListedPlan::write_ends(const Tensor& ends) const {
  if (ends.shape() != Shape{2, entries()} || !ends.is_contiguous()) {
    throw InputError("the ends of a plan's edges need a contiguous matrix of [2, entries]");
  }
  if (entries() == 0) return;
  context_->queue_copy(ends.slice(0, 0, 1).reshape({entries()}), edges_.matrix.indices);
  vicinal::run(*context_, EachEntry{EachEntry::Kind::row,
                                    {edges_.offsets.data<Index>()},
                                    rows(),
                                    entries(),
                                    ends.data<NodeId>() + entries()});
}

void ListedPlan::to_entries(const float* of_edges, float* of_entries) const {
  vicinal::run(*context_, Reorder{entries(), edges_.numbers.data<Index>(), of_edges, of_entries});
}

void ListedPlan::to_edges(const float* of_entries, float* of_edges) const {
  if (edges() > entries()) {
    context_->backend().fill(reinterpret_cast<std::byte*>(of_edges), edges() * Index{sizeof(float)},
                             std::byte{0});
  }
  vicinal::run(*context_, Reorder{entries(), edges_.numbers.data<Index>(), of_entries, of_edges,
                                  /*scatters=*/true});
}

// A GPU reads rows of odd widths at half the speed, so two copies pay if each row is read often.
void ListedPlan::run_padded(Gather gather) const {
  validate(gather, rows(), columns());
  const Index width = gather.input.columns;
  const Tensor input = context_->empty(Layout::padded(gather.input.dtype, {columns(), width}));
  const Tensor output = context_->empty(Layout::padded(gather.output.dtype, {rows(), width}));
  const Pointwise back{
      .input = output.view(), .output = gather.output, .epilogue = gather.epilogue};
  vicinal::run(*context_, Pointwise{.input = gather.input, .output = input.view()});
  gather.input = input.view();
  if (gather.self) gather.self = gather.input;
  gather.output = output.view();
  gather.epilogue = {};
  run(gather);
  vicinal::run(*context_, back);
}

void ListedPlan::run(const Gather& gather) const {
  const Span span(*context_, {"aggregate", cost_on(*this, gather.input, gather.weights != nullptr),
                              gather.input.columns});
  if (context_->on_gpu() && !gather.input.aligned && gather.input.columns > 2 && !gather.own &&
      (!gather.self || gather.self.data == gather.input.data) &&
      entries() >= std::max(4 * EdgeList::least_large, 8 * (rows() + columns()))) {
    return run_padded(gather);
  }
  const Index bytes = passes_->workspace_bytes({gather.input.columns, gather.output.dtype});
  passes_->run(gather, workspace_of(*context_, bytes));
}

void ListedPlan::run(const EdgeDot& op) const {
  require_shape("edge dot", "matrix of sources", op.sources, columns(), op.sources.columns);
  require_shape("edge dot", "matrix of targets", op.targets, rows(), op.sources.columns);
  const Span span(*context_, {"edge dot", cost_on(*this, op.sources, true), op.sources.columns});
  vicinal::run(*context_, op, passes_->plan().walk(0, {}, 0));
}

void ListedPlan::run(const EdgeSoftmax& op) const {
  const bool is_gradient = op.gradient != nullptr;
  const Span span(*context_,
                  {is_gradient ? "edge softmax gradient" : "edge softmax",
                   {.flops = 4 * entries(), .bytes = (is_gradient ? 12 : 8) * entries()}});
  vicinal::run(*context_, op, edges_.offsets);
}

void write_factors(Degrees kind, const ListedPlan& incoming, const ListedPlan& side,
                   float* factors) {
  if (&side != &incoming) require_transposes({incoming, side});
  if (kind == Degrees::gcn && side.rows() != side.columns()) {
    throw InputError("gcn needs the sources and the targets to be the same nodes");
  }
  const SortedEdges& edges = side.sorted();
  run(side.context(), EachEntry{kind == Degrees::gcn ? EachEntry::Kind::gcn : EachEntry::Kind::mean,
                                {edges.offsets.data<Index>(), edges.matrix.indices.data<NodeId>()},
                                side.rows(),
                                side.entries(),
                                factors,
                                incoming.sorted().offsets.data<Index>(),
                                &side == &incoming});
}

void run(const ListedSides& sides, const ExtremeGradient& op) {
  require_transposes(sides);
  Context& context = sides.incoming.context();
  const GatherSides both{*sides.incoming.passes(), *sides.outgoing.passes()};
  const Index bytes =
      extreme_gradient_bytes(both, sides.incoming.rows(), {op.output.columns, op.output.dtype});
  const Cost once = cost_on(sides.incoming, op.input, op.incoming_weights != nullptr);
  const Span span(context, {"aggregate gradient", both_ways(once), op.input.columns});
  run(context, both, op, context.allocate(bytes));
}

void run(const ListedPlan& incoming, const Attention& op) {
  const AttentionPlan plan = attention_on(incoming, nullptr, op.form);
  plan.forward(op, workspace_of(incoming.context(), plan.forward_workspace_bytes(size_of(op))));
}

void run(const ListedSides& sides, const AttentionGradient& op) {
  require_transposes(sides);
  const AttentionPlan plan = attention_on(sides.incoming, &sides.outgoing, op.forward.form);
  const Index bytes = plan.backward_workspace_bytes(size_of(op.forward));
  plan.backward(op, sides.incoming.context().allocate(bytes));
}

}  // namespace vicinal
