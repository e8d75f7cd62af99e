#include "vicinal/ops/aggregate/gather_plan.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <vector>

#include <fmt/core.h>

#include "vicinal/core/error.hpp"
#include "vicinal/graph/communities.hpp"
#include "vicinal/ops/operands.hpp"
#include "vicinal/ops/pointwise/pointwise.hpp"

namespace vicinal {
namespace {

/// Rows about this far apart in the visit order still find each other's neighbours in cache.
constexpr Index cache_reach = 1 << 14;
/// The share of edges that an order must bring within reach to be worth scattering the output.
constexpr double least_gain = 0.1;

/// Empty if the rows are best visited as they are.
std::vector<NodeId> choose_order(Context& context, const Csr& matrix, const Tensor& device_indices,
                                 VisitOrder wanted) {
  if (wanted == VisitOrder::as_given || matrix.rows != matrix.columns) return {};
  const bool forced = wanted == VisitOrder::community;
  const double given = locality(matrix, {}, cache_reach);
  if (!forced && (matrix.rows <= 2 * cache_reach || given + least_gain >= 1)) return {};
  Csr on_device = matrix;
  on_device.indices = device_indices;
  std::vector<NodeId> order = order_by_community(find_communities(context, on_device));
  if (!forced && locality(matrix, order, cache_reach) < given + least_gain) order.clear();
  return order;
}

/// What the plan takes where the caller leaves the choice. A GPU's were measured on an H100.
Tuning default_tuning(const Context& context, const Csr& matrix) {
  if (!context.on_gpu()) return {.chunk_length = 1024, .sort_window = 1};
  // Long rows that are visited together name the same neighbours, so one large block of them finds
  // many in L1. Short rows do better in small blocks, which wait less for their last warp.
  const bool long_rows = matrix.entries() >= 128 * matrix.rows;
  // A chunk is summed one entry after another, so the longest must be a small part of the whole.
  const auto small_part = std::bit_floor(static_cast<std::uint64_t>(matrix.entries() >> 15));
  return {
      .chunk_length = std::clamp<Index>(static_cast<Index>(small_part), 32, long_rows ? 256 : 128),
      .sort_window = long_rows ? 8192 : 2048,
      .block_threads = long_rows ? 1024 : 256};
}

Index choose_slice_columns(const Context& context, Index input_rows, Index width) {
  if (!context.on_gpu()) return width;
  constexpr Index line_columns = 32;
  // Narrow slices of rows that do not start on cache lines would fetch each line twice.
  if (scratch_stride(width) % line_columns != 0) return 4 * line_columns;
  // Where even one line of each row overflows L2, fewer passes over the indices count for more.
  const bool fits = input_rows * line_columns * Index{sizeof(float)} <= context.info().cache_bytes;
  return fits ? line_columns : 2 * line_columns;
}

void validate(const Tuning& tuning) {
  const bool threads_fit =
      tuning.block_threads >= 0 && tuning.block_threads <= 1024 && tuning.block_threads % 32 == 0;
  if (!threads_fit || tuning.slice_columns < 0) {
    throw InputError(
        fmt::format("blocks of {} threads and slices of {} columns cannot run; "
                    "use a multiple of 32 up to 1024, and no negative slice",
                    tuning.block_threads, tuning.slice_columns));
  }
}

template <class Record>
Tensor upload(Context& context, const std::vector<Record>& records) {
  const Tensor bytes = Tensor::host(DType::int8, {std::ssize(records) * Index{sizeof(Record)}});
  if (!records.empty()) std::memcpy(bytes.data<std::int8_t>(), records.data(), bytes.size());
  return context.to_device(bytes);
}

}  // namespace

GatherPlan::GatherPlan(Context& context, const Csr& matrix, Tuning tuning)
    : context_(&context),
      rows_(matrix.rows),
      columns_(matrix.columns),
      tuning_(tuning),
      indices_(context.to_device(matrix.indices)) {
  validate(tuning);
  const Tuning defaults = default_tuning(context, matrix);
  if (tuning_.chunk_length == 0) tuning_.chunk_length = defaults.chunk_length;
  if (tuning_.sort_window == 0) tuning_.sort_window = defaults.sort_window;
  if (tuning_.block_threads == 0) tuning_.block_threads = defaults.block_threads;
  const std::vector<NodeId> order = choose_order(context, matrix, indices_, tuning.order);
  tuning_.order = order.empty() ? VisitOrder::as_given : VisitOrder::community;

  const Schedule schedule =
      make_schedule(matrix, order, {tuning_.chunk_length, tuning_.sort_window});
  chunks_ = upload(context, schedule.chunks);
  split_rows_ = upload(context, schedule.split_rows);
  slots_ = schedule.slots;
}

Tuning GatherPlan::tuning(Index width) const {
  Tuning tuning = tuning_;
  if (tuning.slice_columns == 0) {
    tuning.slice_columns = choose_slice_columns(*context_, columns_, width);
  }
  return tuning;
}

Index GatherPlan::workspace_bytes(Index width) const {
  return slots_ * scratch_stride(width) * Index{sizeof(float)};
}

void GatherPlan::run(const Gather& gather, const Storage& workspace) const {
  const Index width = gather.input.columns;
  require_shape("aggregate", "input", gather.input, columns_, width);
  require_shape("aggregate", "output", gather.output, rows_, width);
  if (gather.beside) require_shape("aggregate", "second input", gather.beside, columns_, width);
  if (gather.own) require_shape("aggregate", "compared input", gather.own, rows_, width);
  if (gather.self) require_shape("aggregate", "own input", gather.self, rows_, width);
  validate("aggregate", gather.epilogue, gather.output);
  require_workspace("aggregate", *context_, workspace, workspace_bytes(width));
  if (rows_ == 0 || width == 0) return;
  if (gather.output.data == gather.input.data) {
    throw InputError("aggregate: the output cannot be the input; give it its own memory");
  }

  const Walk walk{.indices = indices_.data<NodeId>(),
                  .chunks = reinterpret_cast<const Chunk*>(chunks_.data<std::int8_t>()),
                  .chunk_count = chunks_.size() / Index{sizeof(Chunk)},
                  .split_rows = reinterpret_cast<const SplitRow*>(split_rows_.data<std::int8_t>()),
                  .split_row_count = split_rows_.size() / Index{sizeof(SplitRow)},
                  .partials = {reinterpret_cast<float*>(workspace.data.get()), slots_, width,
                               scratch_stride(width)}};
  if constexpr (cuda_built) {
    if (context_->on_gpu()) return cuda::run(*context_, gather, walk, tuning(width));
  }
  cpu::run(*context_, gather, walk, tuning(width));
}

}  // namespace vicinal
