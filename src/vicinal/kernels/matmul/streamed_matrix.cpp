#include "vicinal/kernels/matmul/streamed_matrix.hpp"

#include <algorithm>
#include <utility>

#include "vicinal/kernels/matmul/matmul.hpp"
#include "vicinal/kernels/operands.hpp"
#include "vicinal/kernels/pointwise/pointwise.hpp"
#include "vicinal/kernels/reduce/reduce.hpp"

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

// The workspace holds the tiles, three matrices for a transposed product, and what a kernel needs.
Index StreamedMatrix::workspace_bytes(Index width) const {
  Index multiplying = column_sum_workspace_bytes(2, columns() * scratch_stride(width));
  for (const Index count : {tile_rows_, rows() % tile_rows_}) {
    multiplying =
        std::max({multiplying, matmul_workspace_bytes(*context_, {count, width, columns()}),
                  matmul_workspace_bytes(*context_, {columns(), width, count})});
  }
  return slots * scratch_bytes(tile_rows_, columns(), dtype()) +
         scratch_bytes(3 * columns(), width) + multiplying;
}

StreamedMatrix::Tile StreamedMatrix::plan_tile(const ConstantProduct& op, const Storage& workspace,
                                               Index tile) const {
  const Index first = tile * tile_rows_;
  const Index count = std::min(tile_rows_, rows() - first);
  const Index width = op.dense.columns;
  const Index slot_bytes = scratch_bytes(tile_rows_, columns(), dtype());
  const Tensor here(workspace.from(tile % slots * slot_bytes),
                    Layout::padded(dtype(), {count, columns()}));
  const Storage sums = workspace.from(slots * slot_bytes);
  const Storage rest = sums.from(scratch_bytes(3 * columns(), width));
  // A tile's term lies between two totals. It is added to each in turn, which gives the other.
  const auto part = [&](Index i) {
    return rows_of(scratch_matrix(sums, 3 * columns(), width), i * columns(), columns());
  };
  const Matrix total = part(tile % 2 == 0 ? 0 : 2);
  const Index cells = columns() * total.stride;
  const ColumnSum add{{ConstMatrix{part(tile % 2 == 0 ? 1 : 0).data, 2, cells, cells}}, total.data};
  const Pointwise finish{.input = total, .output = op.output};
  const bool adds = op.transposed && tile > 0;
  const bool finishes = op.transposed && first + count == rows();

  Pointwise drop{.input = here.view(), .output = here.view(), .epilogue = {.dropout = op.dropout}};
  drop.epilogue.dropout.first_row += first;
  Matmul product = op.transposed ? Matmul{here.view(),
                                          rows_of(op.dense, first, count),
                                          adds ? part(1) : total,
                                          {.left = true}}
                                 : Matmul{here.view(), op.dense, rows_of(op.output, first, count)};
  product.tf32 = op.tf32;
  Work multiply = vicinal::plan(*context_, product, rest);
  return {pinned_.slice(0, first, count), here,
          [=, &context = *context_, multiply = std::move(multiply)] {
            if (!drop.epilogue.empty()) run(context, drop);
            multiply();
            if (adds) run(context, add, rest);
            if (finishes) run(context, finish);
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
