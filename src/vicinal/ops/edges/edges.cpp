#include "vicinal/ops/edges/edges.hpp"

#include <algorithm>
#include <numeric>
#include <vector>

#include "vicinal/ops/operands.hpp"

namespace vicinal {
namespace {

/// That the exchange is chosen for.
constexpr Index usual_width = 64;

template <class... Arguments>
void launch(Context& context, const Arguments&... arguments) {
  if constexpr (cuda_built) {
    if (context.on_gpu()) return cuda::run(context, arguments...);
  }
  cpu::run(context, arguments...);
}

/// Row r lists itself, and the rows that come back for it. Those follow the halo, peer by peer.
Csr returned_rows(const HaloPlan& halo) {
  std::vector<NodeId> rows(halo.own_rows());
  std::iota(rows.begin(), rows.end(), 0);
  std::vector<NodeId> columns = rows;
  auto next = static_cast<NodeId>(halo.own_rows() + halo.rows());
  for (const RowRun& run : halo.piece(0, 1).sends) {
    for (const NodeId row : halo.wanted_by(run.peer)) {
      rows.push_back(row);
      columns.push_back(next++);
    }
  }
  return make_csr(halo.own_rows(), next, {rows, columns});
}

}  // namespace

void run(Context& context, const EdgeDot& op, const Walk& walk) {
  if (walk.chunk_count > 0) launch(context, op, walk);
}

void run(Context& context, const EdgeSoftmax& op, const Tensor& offsets) {
  if (offsets.size() <= 1) return;
  launch(context, op, std::span<const Index>(offsets.data<Index>(), offsets.size()));
}

void run(Context& context, const Reorder& op) {
  if (op.count > 0) launch(context, op);
}

EdgePlan::Reverse EdgePlan::reverse_of(const Csr& incoming) {
  Csr pattern = incoming;
  pattern.values = {};
  Reverse reverse{Tensor::host(DType::int64, {incoming.entries()}), transpose(pattern)};
  const auto starts = reverse.matrix.offsets.span<const Index>();
  std::vector<Index> next(starts.begin(), starts.end());
  // Both list a source's entries by target.
  auto* order = reverse.order.data<Index>();
  for (Index e = 0; const NodeId source : incoming.indices.span<const NodeId>()) {
    order[next[source]++] = e++;
  }
  return reverse;
}

EdgePlan::EdgePlan(const GraphShare& graph, const Tuning& tuning)
    : EdgePlan(graph, tuning, reverse_of(graph.incoming().matrix)) {}

EdgePlan::EdgePlan(const GraphShare& graph, const Tuning& tuning, const Reverse& reverse)
    : communicator_(graph.shared_communicator()),
      halo_(graph.incoming().halo),
      incoming_(graph.context(), graph.incoming(),
                choose_halo_exchange("edge ops", graph.incoming(), usual_width, tuning)),
      offsets_(graph.context().to_device(graph.incoming().matrix.offsets)),
      reverse_order_(graph.context().to_device(reverse.order)),
      reverse_(graph.context(), reverse.matrix, tuning) {
  if (halo_) returns_.emplace(graph.context(), returned_rows(*halo_));
}

Index EdgePlan::workspace_bytes(Index width, DType dtype) const {
  Index reversing = scratch_bytes(1, edges()) + reverse_.workspace_bytes({width});
  if (returns_) {
    reversing += scratch_bytes(returns_->columns(), width) + returns_->workspace_bytes({width});
  }
  return std::max(reversing, incoming_.workspace_bytes({width, dtype}));
}

void EdgePlan::run(const EdgeDot& op, const Storage& workspace) const {
  Context& context = communicator_->context();
  const Index width = op.sources.columns;
  require_shape("edge dot", "matrix of sources", op.sources, nodes(), width);
  require_shape("edge dot", "matrix of targets", op.targets, nodes(), width);
  require_workspace("edge dot", context, workspace, workspace_bytes(width, op.sources.dtype));
  const GatherPlan& plan = incoming_.plan();
  incoming_.each_pass(op.sources, workspace, [&](Index pass, ConstAnyMatrix rows) {
    vicinal::run(context, EdgeDot{plan.addressed(pass, rows), op.targets, op.output},
                 plan.walk(pass, workspace, 0));
  });
}

void EdgePlan::run(const EdgeSoftmax& op) const {
  vicinal::run(communicator_->context(), op, offsets_);
}

void EdgePlan::run(const EdgeSum& op, const Storage& workspace) const {
  require_workspace("edge sum", communicator_->context(), workspace,
                    workspace_bytes(op.input.columns, op.input.dtype));
  if (op.reversed) return sum_reversed(op, workspace);
  incoming_.run({.weights = op.weights, .input = op.input, .output = op.output}, workspace);
}

void EdgePlan::sum_reversed(const EdgeSum& op, const Storage& workspace) const {
  float* weights = scratch_matrix(workspace, 1, edges()).data;
  vicinal::run(communicator_->context(),
               Reorder{edges(), reverse_order_.data<Index>(), op.weights, weights});
  Storage rest = workspace.from(scratch_bytes(1, edges()));
  if (!returns_) {
    return reverse_.run({.weights = weights, .input = op.input, .output = op.output}, rest);
  }

  const Matrix sums = scratch_matrix(rest, returns_->columns(), op.input.columns);
  rest = rest.from(scratch_bytes(sums.rows, sums.columns));
  reverse_.run({.weights = weights, .input = op.input, .output = rows_of(sums, 0, reverse_.rows())},
               rest);

  const auto parcel = [&](int peer, Index first, Index count) {
    return parcel_of(peer, std::span(sums.row(first), count * sums.stride));
  };
  const HaloPlan::Piece usual = halo_->piece(0, 1);
  Mail mail;
  for (const RowRun& run : usual.receives) {
    mail.sends.push_back(parcel(run.peer, nodes() + run.first, run.count));
  }
  for (Index first = reverse_.rows(); const RowRun& run : usual.sends) {
    mail.receives.push_back(parcel(run.peer, first, run.count));
    first += run.count;
  }
  communicator_->post(mail)();
  communicator_->settle();
  returns_->run({.input = sums, .output = op.output}, rest);
}

}  // namespace vicinal
