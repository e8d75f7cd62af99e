#include "vicinal/ops/listed/listed.hpp"

#include <utility>

#include "vicinal/core/error.hpp"
#include "vicinal/ops/operands.hpp"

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

AttentionPlan attention_on(const ListedPlan& incoming, const ListedPlan* outgoing) {
  return {std::make_shared<Communicator>(incoming.context()), incoming.passes(),
          outgoing == nullptr ? nullptr : outgoing->passes()};
}

}  // namespace

ListedPlan::ListedPlan(Context& context, SortedEdges edges)
    : context_(&context),
      edges_(std::move(edges)),
      passes_(std::make_shared<const HaloGather>(
          context, ShareEdges{edges_.matrix},
          Tuning{.order = VisitOrder::as_given, .sort_window = 1})) {}

ListedPlan ListedPlan::tuned() const {
  ListedPlan plan = *this;
  if (is_tuned_) return plan;
  Csr matrix = edges_.matrix;
  if (context_->on_gpu()) matrix.indices = context_->download(matrix.indices);
  plan.passes_ = std::make_shared<const HaloGather>(*context_, ShareEdges{matrix}, Tuning());
  plan.edges_.matrix.indices = plan.passes_->plan().indices();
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

void ListedPlan::run(const Gather& gather) const {
  const Index bytes = passes_->workspace_bytes({gather.input.columns, gather.output.dtype});
  passes_->run(gather, workspace_of(*context_, bytes));
}

void ListedPlan::run(const EdgeDot& op) const {
  require_shape("edge dot", "matrix of sources", op.sources, columns(), op.sources.columns);
  require_shape("edge dot", "matrix of targets", op.targets, rows(), op.sources.columns);
  vicinal::run(*context_, op, passes_->plan().walk(0, {}, 0));
}

void ListedPlan::run(const EdgeSoftmax& op) const {
  vicinal::run(*context_, op, edges_.offsets);
}

void run(const ListedSides& sides, const ExtremeGradient& op) {
  require_transposes(sides);
  Context& context = sides.incoming.context();
  const GatherSides both{*sides.incoming.passes(), *sides.outgoing.passes()};
  const Index bytes =
      extreme_gradient_bytes(both, sides.incoming.rows(), {op.output.columns, op.output.dtype});
  run(context, both, op, context.allocate(bytes));
}

void run(const ListedPlan& incoming, const Attention& op) {
  const AttentionPlan plan = attention_on(incoming, nullptr);
  plan.forward(op, workspace_of(incoming.context(), plan.forward_workspace_bytes(size_of(op))));
}

void run(const ListedSides& sides, const AttentionGradient& op) {
  require_transposes(sides);
  const AttentionPlan plan = attention_on(sides.incoming, &sides.outgoing);
  const Index bytes = plan.backward_workspace_bytes(size_of(op.forward));
  plan.backward(op, sides.incoming.context().allocate(bytes));
}

}  // namespace vicinal
