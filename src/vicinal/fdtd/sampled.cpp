#include "vicinal/fdtd/sampled.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "vicinal/core/parallel.hpp"

namespace vicinal::fdtd {
namespace {

using Pillar = Spreading::Pillar;

/// The slab's cells, with one standing for all along z.
Box floor_of(const SlabLayout& layout) {
  const Grid& grid = layout.grid();
  Box floor{.size = {grid.planes, grid.rows, grid.row_cells}};
  floor.size.at(2 - layout.turn()) = 1;
  return floor;
}

std::vector<Pillar> pillars_of(const Problem& problem, const SlabLayout& layout, int component) {
  const Box floor = floor_of(layout);
  std::vector<Pillar> pillars(floor.cells());
  parallel_attempts(floor.cells(), 1 << 12, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      const auto [plane, row, row_cell] = floor.cell(i);
      const Index index = layout.plane_index(static_cast<int>(plane));
      if (index < 0) continue;
      const Response response = response_at(problem, component, layout.cell(index, row, row_cell));
      if (response.gain != 0) pillars[i] = {response.gain, response.loss};
    }
  });
  return pillars;
}

/// Those of a component that the slab reads, as a vector on their own device.
std::pair<Tensor, Box> samples_for(const Problem& problem, const SlabLayout& layout,
                                   int component) {
  const auto& [values, whole] = problem.epsilon;
  Box part = whole;
  if (layout.turn() == 0 && !layout.axis(0).periodic) {
    const auto nearest = [&](Index index) {
      return std::clamp(index, whole.first[0], whole.first[0] + whole.size[0] - 1);
    };
    part.first[0] = nearest(layout.plane_index(layout.begin()) - layout.ghosts());
    part.size[0] =
        nearest(layout.plane_index(layout.end() - 1) + layout.ghosts()) - part.first[0] + 1;
  }
  const Index first = component * whole.cells() + whole.place(part.first);
  return {values.reshape({values.size()}).slice(0, first, part.cells()), part};
}

void refuse_samples(const Problem& problem, int component, const Tensor& on_host, const Box& box) {
  for (Index i = 0; const float epsilon : on_host.span<const float>()) {
    if (!(epsilon > 0)) require_physical(problem, component, box.cell(i), {epsilon});
    ++i;
  }
}

}  // namespace

Responses sampled_responses(Context& context, const Problem& problem, const SlabLayout& layout,
                            const Kernels& kernels) {
  const Grid& grid = layout.grid();
  const Index values = layout.response_packs() * layout.pack_cells();
  const Cell floor = floor_of(layout).size;
  Responses all{.gains = context.zeros(kernels.storage, {values}),
                .lines = std::vector<Responses::Line>(Index{3} * grid.planes * grid.rows)};
  if (floor[2] > 1) all.losses = context.zeros(kernels.storage, {values});

  std::vector<Index> indices(grid.planes);
  for (int plane = 0; plane < grid.planes; ++plane) indices[plane] = layout.plane_index(plane);
  const Tensor plane_indices = context.to_device(Tensor::of(indices));
  Spreading spreading{.grid = grid,
                      .storage = kernels.storage,
                      .pack_cells = layout.pack_cells(),
                      .turn = layout.turn(),
                      .plane_indices = plane_indices.data<Index>(),
                      .pillar_strides = {floor[1] * floor[2], floor[2], 1},
                      .gains = all.gains.storage().data.get(),
                      .losses = all.losses.storage().data.get()};
  spreading.pillar_strides.at(2 - layout.turn()) = 0;

  for (int c = 0; c < 3; ++c) {
    if (!is_live(grid.polarization, electric, c)) continue;
    const int component = (c + layout.turn()) % 3;
    const std::vector<Pillar> pillars = pillars_of(problem, layout, component);
    const Tensor placed_pillars = context.to_device(Tensor::of_records(pillars));
    const auto [part, box] = samples_for(problem, layout, component);
    const Tensor samples = context.to_device(part);
    spreading.component = c;
    spreading.pillars = placed_pillars.records<Pillar>().data();
    spreading.samples = samples.data<float>();
    spreading.box = box;
    const float least = kernels.spread(spreading);
    if (least == 0) refuse_samples(problem, component, context.download(samples), box);

    parallel_for(Index{grid.planes} * grid.rows, rows_per_block(floor[2]), [&](Index i) {
      const auto [plane, row] = std::div(static_cast<int>(i), grid.rows);
      Responses::Line& line = all.lines[(Index{3} * plane + c) * grid.rows + row];
      line.least_epsilon = least;
      for (int cell = 0; cell < floor[2]; ++cell) {
        const Pillar& pillar = pillars[spreading.pillar_of(plane, row, cell)];
        if (pillar.gain != 0) line.add_loss(pillar.loss);
      }
    });
  }
  return all;
}

}  // namespace vicinal::fdtd
