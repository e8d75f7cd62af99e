#include "vicinal/kernels/spmm/blocked.hpp"

#include <algorithm>

#include "vicinal/graph/communities.hpp"
#include "vicinal/kernels/operands.hpp"

namespace vicinal {
namespace {

/// Wider inputs are taken in turns, to bound the workspace.
constexpr Index band_columns = 128;

ScheduledMatrix schedule_rest(Context& context, const DenseBlocks& host, Tuning tuning) {
  const Csr& rest = host.rest;
  tuning.order = VisitOrder::community;
  tuning = with_defaults(tuning, default_tuning(context, rest.rows, rest.entries()));
  const auto order = host.order.span<const NodeId>();
  const Schedule schedule =
      make_schedule(rest, {order.begin(), order.end()},
                    {tuning.chunk_length, tuning.sort_window, {0, rest.columns}, true});
  return {rest.rows,
          rest.columns,
          context.to_device(rest.indices),
          tuning,
          context.to_device(schedule.chunks),
          context.to_device(schedule.split_rows),
          schedule.slots};
}

}  // namespace

bool wants_dense_blocks(const Context& context, Index rows, Index entries, const Tuning& tuning) {
  // With shorter rows, or fewer entries, the blocks seldom earn back what they add to each run.
  const bool may_pay = entries >= std::max<Index>(128 * rows, 1 << 24);
  const bool is_open = tuning.blocks == Blocks::automatic && tuning.order != VisitOrder::as_given;
  const bool is_wanted = entries > 0 && (tuning.blocks == Blocks::always || (is_open && may_pay));
  return is_wanted && context.info().has_wgmma;
}

std::optional<DenseBlocks> plan_dense_blocks(Context& context, const Csr& matrix,
                                             const Tuning& tuning) {
  if (matrix.values || !wants_dense_blocks(context, matrix.rows, matrix.entries(), tuning)) {
    return {};
  }
  return find_dense_blocks(matrix, find_communities(context, matrix),
                           tuning.blocks != Blocks::always);
}

BlockedSpmm::BlockedSpmm(Context& context, const DenseBlocks& host, const Tuning& tuning)
    : context_(&context),
      order_(context.to_device(host.order)),
      panels_(context.to_device(host.panels)),
      blocks_(context.to_device(host.blocks)),
      rest_(context, schedule_rest(context, host, tuning)) {}

Index BlockedSpmm::split_bytes(Index width) const {
  const Index columns = round_up(std::min(width, band_columns), BlockProduct::slice_for(width));
  return scratch_bytes(rest_.rows(), BlockProduct::most_parts * columns, DType::bfloat16);
}

Index BlockedSpmm::workspace_bytes(RowSize size) const {
  return split_bytes(size.width) + rest_.workspace_bytes(size) +
         (is_16_bit(size.dtype) ? scratch_bytes(rest_.rows(), size.width) : 0);
}

void BlockedSpmm::run(const Spmm& spmm, const Storage& workspace) const {
  const Index width = spmm.input.columns;
  validate(spmm, rest_.rows(), rest_.rows());
  require_workspace("aggregate", *context_, workspace, workspace_bytes({width, spmm.output.dtype}));
  const Storage for_rest = workspace.from(split_bytes(width));
  const Matrix carry = is_16_bit(spmm.output.dtype) ? rest_.traversal(0, for_rest, width).carry
                                                    : spmm.output.words();
  const auto panels = panels_.records<Panel>();
  for (Index first = 0; first < width; first += band_columns) {
    BlockProduct product{order_.data<NodeId>(),
                         panels.data(),
                         std::ssize(panels),
                         blocks_.records<DenseBlock>().data(),
                         spmm.scales,
                         spmm.input,
                         carry,
                         reinterpret_cast<std::uint16_t*>(workspace.data.get())};
    product.input.data = spmm.input.row(0).from(first).data;
    product.totals.data += first;
    product.input.columns = product.totals.columns = std::min(width - first, band_columns);
    if constexpr (cuda_built) cuda::run(*context_, product);
  }
  rest_.run(spmm, for_rest);
}

}  // namespace vicinal
