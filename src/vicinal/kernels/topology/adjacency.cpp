#include "vicinal/kernels/topology/adjacency.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include <fmt/format.h>

#include "vicinal/core/error.hpp"
#include "vicinal/kernels/spmm/blocked.hpp"
#include "vicinal/kernels/spmm/columns.hpp"
#include "vicinal/kernels/spmm/cost_model.hpp"
#include "vicinal/kernels/spmm/direct.hpp"
#include "vicinal/kernels/topology/kernels.hpp"
#include "vicinal/kernels/topology/repeats.hpp"

namespace vicinal {
namespace {

Tensor degrees_of(const CsrView& matrix, Index rows, const Tensor& added) {
  Tensor degrees = Tensor::host(DType::float32, {rows, 1});
  parallel_for(rows, 1024, [&, all = degrees.data<float>()](Index row) {
    const float* weights = matrix.values;
    const double start = added ? added.data<float>()[row] : 0;
    all[row] = static_cast<float>(weights == nullptr
                                      ? static_cast<double>(matrix.length(row)) + start
                                      : std::accumulate(weights + matrix.offsets[row],
                                                        weights + matrix.offsets[row + 1], start));
  });
  return degrees;
}

}  // namespace

Tensor Adjacency::factors(const SpmmPlan& plan, bool is_weighted,
                          const Tensor& neighbor_scales) const {
  if (!is_weighted && !neighbor_scales) return {};
  const auto held = lock();
  Factors& known = factors_[{&plan, is_weighted, neighbor_scales.data<float>()}];
  if (known.values) return known.values;
  const Tensor given = is_weighted ? weights() : Tensor();
  if (is_weighted && !given) {
    throw InputError("a program reads edge weights, but its graph has none");
  }
  if (!neighbor_scales) return known.values = plan.as_weights(given);
  const Tensor scales = with_halo(neighbor_scales);
  const Tensor& indices = plan.indices();
  const Tensor values = context().empty(Layout::contiguous(DType::float32, {indices.size()}));
  run(context(), Reorder{indices.size(), Integers::of(indices), scales.data<float>(),
                         values.data<float>(), given.data<float>()});
  context().synchronize();
  return (known = {neighbor_scales, plan.as_weights(values)}).values;
}

const Tensor& Adjacency::repeats() const {
  const auto held = lock();
  return repeats_ ? *repeats_ : repeats_.emplace(find_repeats());
}

ShardAdjacency::ShardAdjacency(Context& context, ShardEdges edges, Tensor own_ids,
                               const TopologyOptions& options)
    : Adjacency(context),
      own_ids_(std::move(own_ids)),
      edges_(std::move(edges)),
      options_(options) {}

const HaloSpmm& ShardAdjacency::passes() const {
  const auto held = lock();
  if (passes_) return *passes_;
  Tuning tuning = options_.tuning;
  if (edges_.halo) {
    ExchangeProblem problem = describe_exchange(edges_, options_.width);
    problem.one_sided = false;
    // Only an SpMM can read rows where they lie, or take each column by itself.
    if (tuning.strategy == Strategy::direct || tuning.strategy == Strategy::columns) {
      tuning.strategy = Strategy::automatic;
    }
    tuning.slices = 0;
    tuning = choose_exchange(problem, tuning);
  }
  passes_ = std::make_unique<const HaloSpmm>(context(), edges_, tuning, options_.omit);
  return *passes_;
}

const SpmmPlan& ShardAdjacency::plan(Reduction reduction) const {
  const auto held = lock();
  if (!edges_.halo && reduction != Reduction::sum) return passes();
  if (std::exchange(has_chosen_, true)) return in_use();
  if (edges_.halo) {
    const Tuning tuning =
        choose_exchange(describe_with_groups(edges_, options_.width), options_.tuning);
    // The direct kernel takes its rows for the columns that are its own.
    const Index is_bipartite = edges_.matrix.rows != edges_.halo->own_rows() ? 1 : 0;
    if (tuning.strategy == Strategy::direct && edges_.halo->communicator().max(is_bipartite) == 0) {
      special_ = std::make_unique<const DirectSpmm>(edges_, tuning);
    } else if (tuning.strategy == Strategy::columns) {
      special_ = std::make_unique<const ColumnSpmm>(edges_, tuning, options_.omit);
    }
  } else if (const auto blocks = plan_dense_blocks(context(), edges_.matrix, options_.tuning)) {
    special_ = std::make_unique<const BlockedSpmm>(context(), *blocks, options_.tuning);
  }
  return in_use();
}

Tensor ShardAdjacency::node_ids() const {
  const auto held = lock();
  if (node_ids_) return *node_ids_;
  return node_ids_.emplace(
      context().to_device(edges_.halo ? edges_.halo->extend(own_ids_) : own_ids_));
}

Tensor ShardAdjacency::degrees(bool is_weighted, const Tensor& added) const {
  CsrView matrix = view_of(edges_.matrix);
  if (!is_weighted) matrix.values = nullptr;
  Tensor degrees = degrees_of(matrix, edges_.matrix.rows, added);
  const auto all = degrees.span<const float>();
  const auto negative = std::ranges::find_if(all, [](float degree) { return degree < 0; });
  if (negative == all.end()) return degrees;
  const Index row = negative - all.begin();
  throw InputError(
      fmt::format("the edge weights give node {} a negative degree, {:g}, and GCN divides by its "
                  "square root; use weights that are not negative",
                  own_ids_ ? own_ids_.data<NodeId>()[row] : row, *negative));
}

Tensor ShardAdjacency::find_repeats() const {
  return context().to_device(number_repeats(edges_.matrix));
}

Tensor ShardAdjacency::with_halo(const Tensor& of_rows) const {
  if (!edges_.halo) return of_rows;
  return context().to_device(
      edges_.halo->extend(context().download(of_rows).reshape({of_rows.size()})));
}

ListAdjacency::ListAdjacency(Context& context, SortedEdges edges, Blocks blocks)
    : Adjacency(context),
      edges_(std::move(edges)),
      passes_(context, edges_.matrix),
      unplanned_blocks_(blocks) {}

Csr ListAdjacency::pattern_on_host() const {
  const auto on_host = [&](const Tensor& array) {
    return context().on_gpu() ? context().download(array) : array;
  };
  const ScheduledMatrix& matrix = edges_.matrix;
  return {matrix.rows, matrix.columns, on_host(edges_.offsets), on_host(matrix.indices)};
}

const SpmmPlan& ListAdjacency::plan(Reduction reduction) const {
  if (reduction != Reduction::sum) return passes_;
  const auto held = lock();
  const Tuning tuning{.blocks = std::exchange(unplanned_blocks_, Blocks::never)};
  const ScheduledMatrix& matrix = edges_.matrix;
  if (matrix.rows == matrix.columns &&
      wants_dense_blocks(context(), matrix.rows, entries(), tuning)) {
    if (const auto blocks = plan_dense_blocks(context(), pattern_on_host(), tuning)) {
      blocked_ = std::make_unique<const BlockedSpmm>(context(), *blocks, tuning);
    }
  }
  if (blocked_) return *blocked_;
  return passes_;
}

std::shared_ptr<const ListAdjacency> ListAdjacency::tuned(Blocks blocks) const {
  SortedEdges edges = edges_;
  ScheduledMatrix& matrix = edges.matrix;
  const Csr pattern = pattern_on_host();
  std::vector<NodeId> order;
  if (matrix.rows == matrix.columns) {
    order = choose_order(context(), pattern, matrix.indices, VisitOrder::automatic);
  }
  const Schedule schedule = make_schedule(
      pattern, order, {matrix.tuning.chunk_length, matrix.tuning.sort_window, {0, matrix.columns}});
  matrix.chunks = context().to_device(schedule.chunks);
  matrix.split_rows = context().to_device(schedule.split_rows);
  return std::make_shared<const ListAdjacency>(context(), std::move(edges), blocks);
}

Tensor ListAdjacency::degrees(bool /*is_weighted*/, const Tensor& added) const {
  const Tensor offsets = context().download(edges_.offsets);
  return degrees_of({offsets.data<Index>()}, edges_.matrix.rows, added);
}

Tensor ListAdjacency::find_repeats() const {
  if constexpr (cuda_built) {
    if (context().on_gpu()) return cuda::number_repeats(context(), edges_);
  }
  const ScheduledMatrix& matrix = edges_.matrix;
  return number_repeats({matrix.rows, matrix.columns, edges_.offsets, matrix.indices});
}

}  // namespace vicinal
