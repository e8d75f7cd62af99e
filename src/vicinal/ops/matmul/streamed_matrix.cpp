#include "vicinal/ops/matmul/streamed_matrix.hpp"

#include <algorithm>
#include <utility>

#include "vicinal/ops/matmul/matmul.hpp"
#include "vicinal/ops/operands.hpp"
#include "vicinal/ops/pointwise/pointwise.hpp"

namespace vicinal {
namespace {

constexpr Index slots = 2;

}  // namespace

StreamedMatrix::StreamedMatrix(Context& context, const Tensor& matrix, Index tile_bytes)
    : context_(&context),
      pinned_(context.pinned(Layout::contiguous(matrix.dtype(), matrix.shape()))),
      tile_rows_(std::clamp<Index>(tile_bytes / (4 * scratch_stride(words_for(columns(), dtype()))),
                                   1, std::max<Index>(rows(), 1))),
      pipeline_(context, slots) {
  context.copy(pinned_, matrix);
}

Cost StreamedMatrix::cost(const ProductForm& form) const {
  Cost cost = matmul_cost(*context_, {rows(), form.width, columns()}, dtype(), form.tf32);
  if (context_->on_gpu()) cost.host_bytes = pinned_.size() * size_of(dtype());
  return cost;
}

// The workspace holds the tiles, one tile's term of a transposed product, and what matmul needs.
Index StreamedMatrix::workspace_bytes(Index width) const {
  Index multiplying = 0;
  for (const Index count : {tile_rows_, rows() % tile_rows_}) {
    multiplying =
        std::max({multiplying, matmul_workspace_bytes(*context_, {count, width, columns()}),
                  matmul_workspace_bytes(*context_, {columns(), width, count})});
  }
  return slots * scratch_bytes(tile_rows_, columns(), dtype()) + scratch_bytes(columns(), width) +
         multiplying;
}

StreamedMatrix::Tile StreamedMatrix::plan_tile(const ConstantProduct& op, const Storage& workspace,
                                               Index tile) const {
  const Index first = tile * tile_rows_;
  const Index count = std::min(tile_rows_, rows() - first);
  const Index width = op.dense.columns;
  const Index slot_bytes = scratch_bytes(tile_rows_, columns(), dtype());
  const Tensor here(workspace.from(tile % slots * slot_bytes),
                    Layout::padded(dtype(), {count, columns()}));
  const Storage rest = workspace.from(slots * slot_bytes);
  const AnyMatrix term = scratch_matrix(rest, columns(), width);

  Pointwise drop{.input = here.view(), .output = here.view(), .epilogue = {.dropout = op.dropout}};
  drop.epilogue.dropout.first_row += first;
  const bool adds = op.transposed && tile > 0;
  Matmul product = op.transposed ? Matmul{here.view(),
                                          rows_of(op.dense, first, count),
                                          adds ? term : op.output,
                                          {.left = true}}
                                 : Matmul{here.view(), op.dense, rows_of(op.output, first, count)};
  product.tf32 = op.tf32;
  Work multiply = vicinal::plan(*context_, product, rest.from(scratch_bytes(columns(), width)));
  const Pointwise add{.input = op.output, .other = term, .output = op.output};
  return {pinned_.slice(0, first, count), here,
          [=, &context = *context_, multiply = std::move(multiply)] {
            if (!drop.epilogue.empty()) run(context, drop);
            multiply();
            if (adds) run(context, add);
          }};
}

Work StreamedMatrix::plan(const ConstantProduct& op, const Storage& workspace) const {
  const Index width = op.dense.columns;
  require_shape(name(), "right factor", op.dense, op.transposed ? rows() : columns(), width);
  require_shape(name(), "output", op.output, op.transposed ? columns() : rows(), width);
  require_workspace(name(), *context_, workspace, workspace_bytes(width));
  std::vector<Tile> tiles;
  // Without rows there is still one tile, whose product is the zeros that a transposed one gives.
  for (Index tile = 0; tile == 0 || tile * tile_rows_ < rows(); ++tile) {
    tiles.push_back(plan_tile(op, workspace, tile));
  }
  return [this, op, tiles = std::move(tiles)] {
    pipeline_.run(
        {.pieces = std::ssize(tiles),
         .fetch = [&](Index i) { context_->queue_copy(tiles[i].on_device, tiles[i].on_host); },
         .use = [&](Index i) { tiles[i].multiply(); }});
    if (op.epilogue.empty()) return;
    run(*context_, Pointwise{.input = op.output, .output = op.output, .epilogue = op.epilogue});
  };
}

}  // namespace vicinal
