#include "vicinal/kernels/spmm/local.hpp"

#include <algorithm>
#include <bit>
#include <vector>

#include "vicinal/core/parallel.hpp"
#include "vicinal/core/random.hpp"
#include "vicinal/graph/communities.hpp"
#include "vicinal/kernels/operands.hpp"

namespace vicinal {
namespace {

/// Rows about this far apart in the visit order still find each other's neighbours in cache.
constexpr Index cache_reach = 1 << 14;
/// The fraction of edges that an order must bring within reach to be worth scattering the output.
constexpr double least_gain = 0.1;
constexpr Index line_bytes = 128;

/// The entries of a shard among its own nodes.
Csr own_part(const Csr& matrix) {
  const CsrView view = view_of(matrix);
  std::vector<Index> offsets{0};
  std::vector<NodeId> indices;
  for (Index row = 0; row < matrix.rows; ++row) {
    const EntryRange own = entries_in(view, row, {0, matrix.rows});
    indices.insert(indices.end(), view.indices + own.first, view.indices + own.end);
    offsets.push_back(std::ssize(indices));
  }
  return {matrix.rows, matrix.rows, Tensor::of(offsets), Tensor::of(indices)};
}

Index entries_in(const Csr& matrix, ColumnRange columns) {
  if (columns.first == 0 && columns.end == matrix.columns) return matrix.entries();
  const CsrView view = view_of(matrix);
  Index entries = 0;
  for (Index row = 0; row < matrix.rows; ++row) entries += entries_in(view, row, columns).size();
  return entries;
}

/// Whether most entries name rows of which L2 can hold a line each, as hubs make them do.
bool names_few_rows(const Context& context, const Csr& matrix) {
  if (!context.on_gpu() || matrix.entries() == 0) return false;
  const Index held = context.info().cache_bytes / line_bytes / 2;
  if (matrix.columns <= 2 * held) return true;
  std::vector<NodeId> sample(held);
  parallel_for(held, 1 << 12, [&](Index i) {
    sample[i] = matrix.indices.data<NodeId>()[RandomKey(i).bits() % matrix.entries()];
  });
  // The first half stands for the cache, and the second for what is asked of it.
  std::vector<bool> is_held(matrix.columns);
  for (Index i = 0; i < held / 2; ++i) is_held[sample[i]] = true;
  const auto hits = std::count_if(sample.begin() + held / 2, sample.end(),
                                  [&](NodeId row) { return is_held[row]; });
  return 2 * hits > held / 2;
}

Index choose_slice_columns(const Context& context, Index input_rows, bool names_few, RowSize size) {
  if (!context.on_gpu()) return size.width;
  const Index line_columns = line_bytes / size_of(size.dtype);
  // Narrow slices of rows that do not start on cache lines would fetch each line twice.
  if (4 * scratch_stride(size.words()) % line_bytes != 0) return 4 * line_columns;
  // Where even one line of each row overflows L2, fewer passes over the indices count for more.
  const bool fits = names_few || input_rows * line_bytes <= context.info().cache_bytes;
  return fits ? line_columns : 2 * line_columns;
}

}  // namespace

Tuning with_defaults(Tuning tuning, const Tuning& defaults) {
  if (tuning.chunk_length == 0) tuning.chunk_length = defaults.chunk_length;
  if (tuning.sort_window == 0) tuning.sort_window = defaults.sort_window;
  if (tuning.block_threads == 0) tuning.block_threads = defaults.block_threads;
  return tuning;
}

// A GPU's were measured on an H100.
Tuning default_tuning(const Context& context, Index rows, Index entries, bool names_few) {
  if (!context.on_gpu()) return {.chunk_length = 1024, .sort_window = 1};
  // Long rows that are visited together name the same neighbours, so one large block of them finds
  // many in L1. Short rows do better in small blocks, which wait less for their last warp.
  const bool long_rows = entries >= 128 * rows;
  // A chunk is summed one entry after another, so the longest must be a small part of the whole.
  const auto small_part = std::bit_floor(static_cast<std::uint64_t>(entries >> 15));
  return {.chunk_length = std::clamp<Index>(static_cast<Index>(small_part), 32,
                                            long_rows || names_few ? 256 : 128),
          .sort_window = long_rows ? 8192 : 2048,
          .block_threads = long_rows          ? 1024
                           : small_part < 128 ? 128
                                              : 256};
}

std::vector<NodeId> choose_order(Context& context, const Csr& matrix, const Tensor& device_indices,
                                 VisitOrder wanted) {
  const bool forced = wanted == VisitOrder::community;
  const bool cannot_gain = matrix.rows <= 2 * cache_reach || matrix.entries() <= matrix.rows;
  if (wanted == VisitOrder::as_given || (!forced && cannot_gain)) return {};
  const bool is_square = matrix.rows == matrix.columns;
  const Csr square = is_square ? matrix : own_part(matrix);
  const double given = locality(square, {}, cache_reach);
  if (!forced && given + least_gain >= 1) return {};
  Csr on_device = square;
  if (is_square) on_device.indices = device_indices;
  std::vector<NodeId> order = order_by_community(find_communities(context, on_device));
  if (!forced && locality(square, order, cache_reach) < given + least_gain) order.clear();
  return order;
}

LocalSpmm::LocalSpmm(Context& context, const Csr& matrix, Tuning tuning)
    : LocalSpmm(context, matrix, tuning, {matrix.columns}) {}

LocalSpmm::LocalSpmm(Context& context, const Csr& matrix, Tuning tuning,
                     const std::vector<Index>& pass_ends)
    : context_(&context),
      rows_(matrix.rows),
      indices_(context.to_device(matrix.indices)),
      names_few_rows_(names_few_rows(context, matrix)) {
  validate(tuning);
  if (pass_ends.front() != rows_) tuning.order = VisitOrder::as_given;
  const std::vector<NodeId> order = choose_order(context, matrix, indices_, tuning.order);
  tuning.order = order.empty() ? VisitOrder::as_given : VisitOrder::community;

  ColumnRange columns{0, 0};
  for (const Index end : pass_ends) {
    columns = {columns.end, end};
    const Tuning chosen = with_defaults(
        tuning, default_tuning(context, rows_, entries_in(matrix, columns), names_few_rows_));
    const Schedule schedule =
        make_schedule(matrix, order, {chosen.chunk_length, chosen.sort_window, columns});
    passes_.push_back({columns, chosen, context.to_device(schedule.chunks),
                       context.to_device(schedule.split_rows)});
    slots_ = std::max(slots_, schedule.slots);
  }
}

LocalSpmm::LocalSpmm(Context& context, const ScheduledMatrix& matrix)
    : context_(&context),
      rows_(matrix.rows),
      indices_(matrix.indices),
      passes_{{{0, matrix.columns}, matrix.tuning, matrix.chunks, matrix.split_rows}},
      slots_(matrix.slots) {}

Tuning LocalSpmm::tuning_of(const Pass& pass, RowSize size) const {
  Tuning tuning = pass.tuning;
  if (tuning.slice_columns == 0) {
    tuning.slice_columns = choose_slice_columns(*context_, pass.columns.end - pass.columns.first,
                                                names_few_rows_, size);
  }
  return tuning;
}

Index LocalSpmm::traversal_bytes(Index width, bool carries) const {
  return scratch_bytes(slots_, width) +
         (carries && passes_.size() > 1 ? scratch_bytes(rows_, width) : 0);
}

Traversal LocalSpmm::traversal(Index pass, const Storage& workspace, Index width) const {
  const auto chunks = passes_.at(pass).chunks.records<Chunk>();
  const auto split_rows = passes_.at(pass).split_rows.records<SplitRow>();
  return {.indices = indices_.data<NodeId>(),
          .chunks = chunks.data(),
          .chunk_count = std::ssize(chunks),
          .split_rows = split_rows.data(),
          .split_row_count = std::ssize(split_rows),
          .partials = scratch_matrix(workspace, slots_, width),
          .carry = scratch_matrix(workspace.from(scratch_bytes(slots_, width)), rows_, width)};
}

void LocalSpmm::run_pass(Index pass, Spmm spmm, const Storage& workspace) const {
  const Pass& chosen = passes_.at(pass);
  const Index width = spmm.input.columns;
  validate(spmm, rows_, chosen.columns.end - chosen.columns.first);
  require_workspace("aggregate", *context_, workspace, workspace_bytes({width, spmm.output.dtype}));
  Traversal steps = traversal(pass, workspace, width);
  if (steps.chunk_count == 0 || width == 0) return;

  if (!is_16_bit(spmm.output.dtype)) steps.carry = spmm.output.words();
  spmm.input = addressed(pass, spmm.input);
  const Tuning tuning = tuning_of(chosen, {width, spmm.input.dtype});
  if constexpr (cuda_built) {
    if (context_->on_gpu()) return cuda::run(*context_, spmm, steps, tuning);
  }
  cpu::run(*context_, spmm, steps, tuning);
}

}  // namespace vicinal
