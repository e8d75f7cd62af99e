#include "vicinal/ops/aggregate/streamed.hpp"

#include <algorithm>
#include <array>

#include "vicinal/core/pipeline.hpp"

namespace vicinal {
namespace {

constexpr Index slices_held = 2;

/// If even the narrowest slice does not fit, allocating it will say so.
Index widest_slice(const AggregatePlan& plan, Index width, DType dtype, Index room) {
  const auto fits = [&](Index columns, Index matrices) {
    return matrices * scratch_bytes(plan.nodes(), columns, dtype) +
               plan.forward_workspace_bytes(columns, dtype) + plan.window_bytes(columns, dtype) <=
           room;
  };
  if (fits(width, 2)) return width;
  Index columns = round_up(ceil_div(width, 2), 8);
  while (columns > 8 && !fits(columns, slices_held + 1)) columns -= columns > 64 ? 32 : 8;
  return std::min(columns, width);
}

}  // namespace

HostAggregate aggregate_from_host(const AggregatePlan& plan, const Tensor& features, Index room) {
  Context& context = plan.communicator().context();
  const Index width = features.columns();
  const DType dtype = features.dtype();
  const Index slice = plan.communicator().min(widest_slice(plan, width, dtype, room));
  const Layout layout = Layout::padded(dtype, {features.rows(), slice});
  const Tensor output = context.empty(layout);
  const Storage workspace = context.allocate(plan.forward_workspace_bytes(slice, dtype));
  if (slice == width) {
    const Tensor input = context.to_device(features);
    plan.forward({input.view(), output.view()}, workspace);
    return {context.download(output), slice};
  }

  // The result takes the place of the features, slice by slice.
  const Tensor pinned = context.pinned(Layout::contiguous(dtype, features.shape()));
  context.copy(pinned, features);
  const std::array<Tensor, slices_held> inputs{context.empty(layout), context.empty(layout)};
  const auto columns = [&](Index piece) { return std::min(slice, width - piece * slice); };
  const auto on_host = [&](Index piece) { return pinned.slice(1, piece * slice, columns(piece)); };
  const auto input = [&](Index piece) {
    return inputs.at(piece % slices_held).slice(1, 0, columns(piece));
  };
  const auto use = [&](Index piece) {
    const Tensor result = output.slice(1, 0, columns(piece));
    plan.forward({input(piece).view(), result.view()}, workspace);
    context.queue_copy(on_host(piece), result);
  };
  Pipeline(context, slices_held)
      .run({.pieces = ceil_div(width, slice),
            .fetch = [&](Index piece) { context.queue_copy(input(piece), on_host(piece)); },
            .use = use});
  context.synchronize();
  return {pinned, slice};
}

}  // namespace vicinal
