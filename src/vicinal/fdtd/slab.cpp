#include "vicinal/fdtd/slab.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "vicinal/core/error.hpp"
#include "vicinal/core/host_memory.hpp"

namespace vicinal::fdtd {
namespace {

void require_room(const Problem& problem, double needed, Index free, const char* where) {
  if (needed <= static_cast<double>(free)) return;
  throw MemoryError(fmt::format(
      "a domain of {} cells and its monitors need {} of {} memory, but only {} is free; lower the "
      "resolution, record less, or spread it over more devices",
      fmt::join(problem.size(), " x "), format_bytes(static_cast<Index>(std::min(needed, 9e18))),
      where, format_bytes(free)));
}

}  // namespace

Slab::Slab(Communicator& communicator, const Problem& problem, const Kernels& kernels,
           const TileShape& wish, double more_bytes)
    : communicator_(&communicator),
      kernels_(&kernels),
      layout_(problem, kernels.pack_cells, communicator.rank(), communicator.size()),
      tables_(make_tables(problem, more_bytes)),
      blocking_(choose_blocking(wish)),
      // Ranks whose losses differ may have chosen different kernels.
      most_steps_(static_cast<int>(communicator.min(
          std::min(layout_.ghosts(), blocking_ ? blocking_->kernel.limits.depth : deepest_pass)))),
      exchange_(communicator, layout_, pack_bytes()) {
  const double least_epsilon = communicator.min(tables_.least_epsilon());
  const double limit = courant_limit(problem.axes, least_epsilon);
  if (problem.dt > limit) {
    throw InputError(fmt::format(
        "the time step is {:.4g} times the Courant limit of this grid, whose least epsilon is "
        "{:g}, so the fields would grow without bound; shorten it",
        problem.dt / limit, least_epsilon));
  }
  const auto zeros = [&] {
    Storage state = communicator.context().allocate(layout_.state_packs() * pack_bytes());
    communicator.context().fill(state, std::byte{0});
    return state;
  };
  state_ = zeros();
  if (blocking_) next_state_ = zeros();
}

std::optional<Slab::Blocking> Slab::choose_blocking(const TileShape& wish) const {
  std::optional<Blocking> best;
  for (const BlockedKernel& kernel : kernels_->blocked) {
    const BlockLimits& limits = kernel.limits;
    if (layout_.grid().is_general() || limits.polarization != layout_.grid().polarization) continue;
    if (wish.depth > 0 && wish.depth != limits.depth) continue;
    const auto tiling = Tiling::choose(tables_.grid(), layout_.tiled_axes(), kernels_->pack_cells,
                                       limits, wish.columns);
    if (tiling && (!best || tiling->cost() < best->tiling.cost())) best = {kernel, *tiling};
  }
  if (!best) return best;
  const int low = layout_.begin() + layout_.ghosts();
  const int high = layout_.end() - layout_.ghosts();
  plan_launch(*best, layout_.begin(), layout_.end(), wish.planes);
  if (low < high && (communicator_->size() > 1 || layout_.axis(0).periodic)) {
    plan_launch(*best, layout_.begin(), low, wish.planes);
    plan_launch(*best, low, high, wish.planes);
    plan_launch(*best, high, layout_.end(), wish.planes);
  }
  return best;
}

void Slab::plan_launch(Blocking& blocking, int begin, int end, int planes) const {
  std::vector<Tile> tiles = blocking.tiling.blocks(begin, end, planes);
  // A source in each plane halves a block's speed, so those must not come last.
  std::ranges::stable_partition(tiles, [&, &grid = tables_.grid()](const Tile& tile) {
    Index sources = 0;
    for (int y = 0; y < tile.rows.count; ++y) {
      sources += tables_.sources_by_row()[tile.rows.index(y, grid.rows)];
    }
    return sources >= Index{grid.planes} * grid.columns / 2;
  });
  const BlockLimits& limits = blocking.kernel.limits;
  Launch& launch = blocking.launches[{begin, end}];
  launch = {communicator_->context().to_device(Tensor::of_records(tiles)), std::ssize(tiles)};
  TileShape& shape = blocking.shape;
  for (const Tile& tile : tiles) {
    launch.threads = std::max(launch.threads, tile.threads());
    launch.shared_bytes = std::max(launch.shared_bytes, limits.bytes_for(tile, tables_.grid()));
    shape.planes = std::max(shape.planes, tile.end - tile.begin);
    if (tile.threads() <= shape.rows * shape.columns) continue;
    shape = {limits.depth, tile.rows.count, tile.columns.count, shape.planes};
  }
}

std::optional<TileShape> Slab::tiles() const {
  return blocking_ ? std::optional(blocking_->shape) : std::nullopt;
}

Tables Slab::make_tables(const Problem& problem, double more_bytes) const {
  Context& context = communicator_->context();
  const auto bytes = [&](Index packs) {
    return static_cast<double>(packs) * static_cast<double>(pack_bytes());
  };
  // Gains, losses and drives, and for each three of them the place of a first source.
  const double responses = (2 + layout_.grid().poles) * bytes(layout_.response_packs()) +
                           static_cast<double>(layout_.response_packs()) * sizeof(std::int32_t) / 3;
  const bool is_in_place = kernels_->blocked.empty() || layout_.grid().is_general();
  const double all = bytes(layout_.state_packs()) * (is_in_place ? 1 : 2) + responses + more_bytes;
  const Index free = context.available_bytes(communicator_->layout().sharers);
  require_room(problem, all, free, context.on_gpu() ? "GPU" : "host");
  if (context.on_gpu()) {
    const double on_host = (problem.epsilon.values ? 0 : responses) + more_bytes;
    require_room(problem, on_host, available_host_bytes(), "host");
  }
  // Ranks that share a device must all have looked before any takes its part.
  communicator_->barrier();
  return {context, problem, layout_, *kernels_};
}

FieldView Slab::fields() const {
  return {tables_.grid(), state_.data.get(), kernels_->storage, kernels_->pack_cells};
}

void Slab::update(int begin, int end, const Trapezoid& in_place) const {
  const Grid& grid = tables_.grid();
  // A cell takes 42 sums and products a step. A pass reads its state and gains, and writes the
  // state.
  const Index cells = Index{end - begin} * grid.rows * grid.row_cells;
  const Index packs = 2 * (layout_.plane_starts()[end] - layout_.plane_starts()[begin]) +
                      (grid.field_stride + grid.loss_stride) * 3 * (end - begin);
  const int halves = grid.polarization == Polarization::both ? 2 : 1;
  const bool is_half = kernels_->storage == DType::float16;
  const Span span(communicator_->context(),
                  {.name = "fdtd steps",
                   .cost = {.flops = 21 * cells * halves * grid.parts * in_place.steps,
                            .bytes = packs * pack_bytes() * halves / 2,
                            .arithmetic = is_half ? Arithmetic::fp16 : Arithmetic::fp32}});
  if (!blocking_) return kernels_->sweep(grid, state_.data.get(), in_place);
  const auto& [tiles, blocks, threads, shared_bytes] = blocking_->launches.at({begin, end});
  blocking_->kernel.launch({grid, reinterpret_cast<const Tile*>(tiles.storage().data.get()), blocks,
                            threads, shared_bytes, state_.data.get(), next_state_.data.get(),
                            in_place.step, in_place.steps});
}

void Slab::advance(Index step, int steps) {
  const int begin = layout_.begin();
  const int end = layout_.end();
  if (exchange_.has_neighbours()) {
    // Each step spoils one more ghost plane, so the work starts out wider than the slab.
    const Trapezoid all{begin - steps + 1, 1, end + steps, -1, step, steps};
    const int low = begin + layout_.ghosts();
    const int high = end - layout_.ghosts();
    const bool has_interior = high - low >= 2 * steps;
    const auto interior = [&] {
      if (has_interior) update(low, high, {low, 1, high, -1, step, steps});
    };
    exchange_.run(state_.data.get(), interior, [&] {
      if (!has_interior) return update(begin, end, all);
      update(begin, low, {all.begin, 1, low, 1, step, steps});
      update(high, end, {high, -1, all.end, -1, step, steps});
    });
  } else {
    update(begin, end, {begin, 0, end, 0, step, steps});
  }
  if (blocking_) std::swap(state_, next_state_);
}

}  // namespace vicinal::fdtd
