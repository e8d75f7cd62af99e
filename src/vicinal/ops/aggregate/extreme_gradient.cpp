#include "vicinal/ops/aggregate/extreme_gradient.hpp"

#include <algorithm>

#include "vicinal/core/error.hpp"
#include "vicinal/ops/operands.hpp"
#include "vicinal/ops/pointwise/pointwise.hpp"

namespace vicinal {
namespace {

/// Two floats are gathered from each row: a share, and the extreme beside it.
RowSize paired(Index width) {
  return {width, DType::float32, scratch_stride(width)};
}

}  // namespace

Index extreme_gradient_bytes(const GatherSides& sides, Index rows, RowSize size) {
  const RowSize pair = paired(size.width);
  const bool carries = is_narrow(size.dtype) && sides.outgoing.has_passes();
  return scratch_bytes(rows, pair.words()) +
         std::max(
             sides.outgoing.workspace_bytes(pair) + (carries ? scratch_bytes(rows, size.width) : 0),
             sides.incoming.workspace_bytes(size));
}

void run(Context& context, const GatherSides& sides, const ExtremeGradient& op,
         const Storage& workspace) {
  const Index rows = op.output_gradient.rows;
  const Index width = op.output_gradient.columns;
  require_shape("aggregate", "forward input", op.input, op.input_gradient.rows, width);
  require_shape("aggregate", "forward output", op.output, rows, width);
  if (is_narrow(op.output.dtype) && op.incoming_weights != nullptr) {
    // The extreme was rounded when it was stored, so no weighted message would equal it.
    throw InputError("aggregate: the gradient of a weighted max or min needs float32");
  }
  require_workspace("aggregate", context, workspace,
                    extreme_gradient_bytes(sides, rows, {width, op.output.dtype}));
  const Index extent = paired(width).words();
  Matrix shares = scratch_matrix(workspace, rows, extent);
  shares.columns = width;
  Matrix extremes = shares;
  extremes.data += extent - width;
  run(context, Pointwise{.input = op.output, .output = extremes});
  const Storage partials = workspace.from(scratch_bytes(rows, extent));

  sides.incoming.run({.fold = Fold::count_ties,
                      .weights = op.incoming_weights,
                      .input = op.input,
                      .own = op.output,
                      .self = op.output_gradient,
                      .output = shares},
                     partials);
  sides.outgoing.run({.fold = Fold::route_gradient,
                      .weights = op.outgoing_weights,
                      .input = shares,
                      .beside = extent - width,
                      .own = op.input,
                      .epilogue = op.epilogue,
                      .output = op.input_gradient},
                     partials);
}

}  // namespace vicinal
